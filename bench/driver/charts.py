"""Bar charts as SVG, on a ground of their own so that they read on light and dark pages."""

from html import escape

WIDTH, LABELS, LONGEST_BAR, ROW, TOP = 720, 200, 380, 34, 52


def bars(title: str, values: dict[str, float], unit: str) -> str:
    """One bar per value, the smallest first, with Watertight's in colour."""
    height = TOP + ROW * len(values) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img"',
        ' font-family="Inter, system-ui, sans-serif" font-size="14" fill="#12233a">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" rx="12" fill="#f3f6f9"/>',
        f'<text x="20" y="32" font-size="16" font-weight="600">{escape(title)}</text>',
    ]
    for row, (name, value) in enumerate(sorted(values.items(), key=lambda item: item[1])):
        y, length = TOP + ROW * row, round(LONGEST_BAR * value / max(values.values()))
        colour = "#1c8fe0" if name.startswith("Watertight") else "#a9b6c6"
        figure = f"{value:.1f}" if value < 100 else f"{value:,.0f}"
        parts += [
            f'<text x="{LABELS - 10}" y="{y + 17}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length}" height="24" rx="4" fill="{colour}"/>',
            f'<text x="{LABELS + length + 8}" y="{y + 17}">{figure} {escape(unit)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
