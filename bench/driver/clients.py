"""What a request costs in instructions and memory, and how its cost grows with the load."""

import re
import subprocess

from .fleet.stores import Server as Store
from .lab import Lab
from .report import Result, at_most, table
from .rounds import Contenders, Rounds
from .servers import Faulty, Nginx

PEERS = {
    "watertight": "Watertight",
    "reqwest": "reqwest",
    "semaphores": "reqwest + semaphores",
    "hyper-util": "hyper-util",
    "undici": "undici",
}
RUST_PEERS = [peer for peer in PEERS if peer != "undici"]


def instructions(lab: Lab) -> Result:
    """Instructions per request. The difference between two runs leaves out start-up and dials."""
    nginx = Nginx(lab)

    def count(peer: str, requests: int) -> int:
        profile = lab.output / f"callgrind.{peer}"
        load = [lab.binaries / "load", "fetch", nginx.url(), "--peer", peer, "--requests", requests]
        valgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}"]
        subprocess.run([*valgrind, *map(str, load)], check=True, stdout=subprocess.DEVNULL)
        return int(re.findall(r"^summary: (\d+)", profile.read_text(), re.MULTILINE)[0])

    few, many = lab.count(3_200), lab.count(12_800)
    # The longer run comes last, so that its profile is the one that stays.
    counts = {peer: -(count(peer, few) - count(peer, many)) / (many - few) for peer in RUST_PEERS}
    rows = [[PEERS[peer], f"{n:,.0f}", f"{n / counts['watertight']:.2f}×"] for peer, n in counts.items()]
    return Result(table(["client", "instructions per request", "÷ Watertight's"], rows))


def memory(lab: Lab) -> Result:
    """Allocations per request, and bytes per waiter."""
    nginx, faulty, heap = Nginx(lab), Faulty(lab), lab.binaries / "heap"
    fetch = ["fetch", nginx.url(), "--requests", lab.count(20_000)]
    counts = {peer: lab.start(lab.one_core, heap, *fetch, "--peer", peer).read() for peer in RUST_PEERS}
    rows = [[PEERS[peer], f"{n['allocations']:.1f}", f"{n['bytes']:,.0f}"] for peer, n in counts.items()]
    waiters = lab.count(100_000)
    held = lab.start(lab.one_core, heap, "waiters", f"{faulty.origins[0]}/stall", "--waiters", waiters).read()
    return Result(
        table(["client", "allocations per request", "bytes allocated"], rows)
        + f"\n\nEach of {waiters:,} waiters holds its request, {held['request_bytes']:,.0f} bytes,"
        + f" and {held['further_bytes']:,.0f} bytes more, its future included.",
        [
            at_most("allocations per request", counts["watertight"]["allocations"], 8),
            at_most("memory per waiter, beyond its request", held["further_bytes"] / 1000, 2, " KB"),
        ],
    )


def scale(lab: Lab) -> Result:
    """CPU per request as origins and waiters grow in number."""
    nginx = Nginx(lab)
    rows = []

    def growth(title: str, option: str, sizes: tuple[int, int], seconds: float, *args: object) -> float:
        with lab.session():
            fetch = ["fetch", nginx.url(), "--rounds", *args]
            few, many = (lab.load(*fetch, option, lab.count(size)) for size in sizes)
            few.round()
            many.round()
            rounds = Rounds.among(lab, seconds, {"few": few.round, "many": many.round})
        ratio = rounds.ratio("many", "few", "cpu_us")
        times = [f"{rounds.median(size, 'cpu_us'):.1f} µs" for size in ("few", "many")]
        rows.append([title, *times, f"{ratio:.2f}×", str(len(rounds))])
        return ratio

    origins = growth("10 and 10,000 origins", "--origins", (10, 10_000), 5, "--requests", lab.count(16_000))
    queue = ("--callers", (1_000, 100_000), 10, "--requests", lab.count(200_000))
    waiters = growth("1,000 and 100,000 waiters", *queue)
    growth("the same waiters, reqwest + semaphores", *queue, "--peer", "semaphores")
    return Result(
        table(["CPU per request", "few", "many", "many ÷ few", "rounds"], rows),
        [at_most("10,000 origins ÷ 10", origins, 1.3, "×"), at_most("100,000 waiters ÷ 1,000", waiters, 1.3, "×")],
    )


def features(lab: Lab) -> Result:
    """What a request costs with every kind of limit on, none of which holds it back."""
    url = Nginx(lab).url()
    limits = """
        routes.small = { paths = "/100", in_flight = 64 }
        routes.large = { paths = "/1000000", in_flight = 4 }
        tenants.in_flight = 64
        quota = "10000000/10s"
        follow_limits = true
        """
    fleet = f'fleet = {{ rate = "1000000/s", in_flight = 1000 }}\n[fleet]\nurl = "{Store(lab).url}"'
    setups = {
        "plain": (0, ""),
        "with routes, 10 tenants, a quota and `follow_limits`": (10, f"[defaults]{limits}"),
        "and a fleet": (10, f"[defaults]{limits}{fleet}"),
    }

    def start() -> Contenders:
        base = ["tenants", url, "--requests", lab.count(16_384), "--callers", 32]
        loads = {name: lab.load(*base, "--tenants", count, "--toml", toml) for name, (count, toml) in setups.items()}
        for load in loads.values():
            load.read()
        return {name: load.round for name, load in loads.items()}

    rounds = Rounds.afresh(lab, 40, start, fewest=8)
    ratios = [rounds.ratio(name, "plain", "cpu_us") for name in setups]
    rows = [
        [name, f"{rounds.median(name, 'cpu_us'):.1f} µs", f"{ratio:.2f}×", str(len(rounds))]
        for name, ratio in zip(setups, ratios, strict=True)
    ]
    return Result(
        table(["a request", "CPU", "÷ plain", "rounds"], rows),
        [at_most("with everything on ÷ plain", ratios[-1], 1.25, "×")],
    )
