"""The sidecar beside HAProxy and nginx."""

from functools import partial

from .lab import Figures, Lab, Process
from .report import Result, at_most, bold_if_lost, table
from .rounds import Contenders, Rounds
from .servers import BODIES, Nginx, haproxy_proxy, nginx_proxy, sidecar_proxy

PROXIES = {"Watertight": sidecar_proxy, "HAProxy": haproxy_proxy, "nginx": nginx_proxy}
WORK = [("HTTP/1.1", "100 B", 32), ("HTTP/1.1", "100 B", 256), ("TLS", "100 B", 32), ("HTTP/1.1", "1 MB", 32)]


def measure(lab: Lab) -> Result:
    """Each proxy's CPU time per request, and its memory."""
    nginx = Nginx(lab)
    measured = {work: proxy_rounds(lab, nginx, *work) for work in WORK}
    rows = [
        [
            f"{protocol} to the origin, {body}, {callers} callers",
            f"{rounds.median('Watertight', 'cpu_us'):,.1f} µs",
            *(bold_if_lost(rounds.ratio(name, "Watertight", "cpu_us")) for name in list(PROXIES)[1:]),
            str(len(rounds)),
        ]
        for (protocol, body, callers), rounds in measured.items()
    ]
    first, busiest = measured[WORK[0]], measured[WORK[1]]
    memory = [
        ["at rest", *(f"{first.median(name, 'at_rest'):.1f} MB" for name in PROXIES)],
        ["with 256 callers", *(f"{max(busiest.values(name, 'resident')):.1f} MB" for name in PROXIES)],
    ]
    return Result(
        table(["work", *PROXIES, "rounds"], rows) + "\n\n" + table(["resident memory", *PROXIES], memory),
        [
            at_most("our CPU ÷ HAProxy's (32 callers)", first.ratio("Watertight", "HAProxy", "cpu_us"), 1, "×"),
            at_most("our CPU ÷ HAProxy's (256 callers)", busiest.ratio("Watertight", "HAProxy", "cpu_us"), 1, "×"),
            at_most("resident memory at rest", first.median("Watertight", "at_rest"), 10, " MB"),
        ],
    )


def proxy_rounds(lab: Lab, nginx: Nginx, protocol: str, body: str, callers: int) -> Rounds:
    """The proxy has a core to itself. Its callers share the origin's."""
    requests = lab.count(4_096 if body == "100 B" else 128)

    def one_round(proxy: Process, load: Process, at_rest: float) -> Figures:
        before = proxy.cpu_seconds()
        figures = load.round()
        cpu_us = (proxy.cpu_seconds() - before) * 1e6 / requests
        return {**figures, "cpu_us": cpu_us, "at_rest": at_rest, "resident": proxy.resident_megabytes()}

    def start() -> Contenders:
        contenders = {}
        for name, start_proxy in PROXIES.items():
            proxy, base_url = start_proxy(lab, nginx.origins[protocol], nginx.ca_file)
            fetch = ["fetch", f"{base_url}/{BODIES[body]}", "--rounds", "--requests", requests, "--callers", callers]
            load = lab.load(*fetch, "--peer", "hyper-util", cores=lab.server_core)
            contenders[name] = partial(one_round, proxy, load, proxy.resident_megabytes())
        return contenders

    rounds = Rounds.afresh(lab, 30, start, fewest=12)
    rounds.expect("body_bytes", BODIES[body])
    return rounds
