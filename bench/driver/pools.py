"""What the pools are for: isolation, lending, ports and rates."""

import time
from functools import partial
from pathlib import Path

from .charts import bars
from .clients import PEERS
from .lab import Figures, Lab
from .report import Result, at_least, at_most, table
from .rounds import Contenders, Rounds
from .servers import Faulty, Nginx


def isolation(lab: Lab) -> Result:
    """A healthy origin's p99 beside a stalled one, and beside a storm of refusals."""
    nginx, faulty = Nginx(lab), Faulty(lab)
    base = ["isolation", nginx.url(), f"{faulty.origins[0]}/stall", "--requests", lab.count(10_000)]
    queued = ["--queued", lab.count(10_000)]
    rows = []

    def compare(calm: list[object], troubles: dict[str, list[object]], cores: list[int], seconds: float) -> float:
        """Adds a row for each trouble, and returns the first one's ratio."""

        def start() -> Contenders:
            loads = {"alone": calm, **troubles}
            return {name: lab.load(*base, *args, cores=cores).round for name, args in loads.items()}

        rounds = Rounds.afresh(lab, seconds, start, fewest=6)
        for title in troubles:
            refusals = rounds.median(title, "refusals_per_second")
            p99s = [f"{rounds.median(name, 'p99_us'):,.0f} µs" for name in ("alone", title)]
            ratios = [f"{rounds.ratio(title, 'alone', 'p99_us'):.2f}×", rounds.middle_half(title, "alone", "p99_us")]
            rows.append([title + (f" ({refusals:,.0f}/s)" if refusals else ""), *p99s, *ratios, str(len(rounds))])
        return rounds.ratio(next(iter(troubles)), "alone", "p99_us")

    stalled = compare([], {"Watertight, 10,000 queued": queued}, lab.one_core, 15)
    semaphores: list[object] = ["--peer", "semaphores"]
    compare(semaphores, {f"{PEERS['semaphores']}, 10,000 queued": [*semaphores, *queued]}, lab.one_core, 10)
    with lab.session():
        alone, beside = (lab.load(*base, "--peer", "shared", *args) for args in ([], queued))
        alone.round()  # The warm-up.
        measured = [alone.round(), beside.round()]
        p99s = [f"{figures['p99_us']:,.0f} µs" if figures else "never served" for figures in measured]
        rows.append(["reqwest + one shared semaphore, 10,000 queued", *p99s, "–", "–", "1"])
    refusers = {"Watertight, a thread being refused": "same", "the same, but by another `Client`": "other"}
    storms = {title: [*queued, "--refused-by", client] for title, client in refusers.items()}
    refused = compare([], storms, lab.two_cores, 60)
    return Result(
        table(["trouble", "p99 without", "p99 with", "with ÷ without", "middle half", "rounds"], rows),
        [
            at_most("p99 beside a stalled origin ÷ alone", stalled, 1.2, "×"),
            at_most("p99 beside refusals ÷ alone", refused, 2, "×"),
        ],
    )


def lending(lab: Lab) -> Result:
    """A surge's throughput under three designs, and what each costs the owner of the slots."""
    faulty = Faulty(lab)
    shared, strict, loans = "one shared pool of 72", "Watertight, strict pools", "Watertight, borrow = 56"
    designs = {shared: ["--peer", "shared"], strict: [], loans: ["--borrow", "56"]}

    def story(args: list[str]) -> Figures:
        return lab.load("lending", *faulty.origins, "--seconds", lab.seconds(1), *args).read()

    rounds = Rounds.among(lab, 20, {name: partial(story, args) for name, args in designs.items()})
    rates = {name: rounds.median(name, "per_second") for name in designs}
    rows = []
    for name, rate in rates.items():
        served = len(rounds.values(name, "owner_ms")) == len(rounds)
        owner = f"{rounds.median(name, 'owner_ms'):.0f} ms" if served else "never served"
        rows.append([name, f"{rate:,.0f}", f"{rounds.ratio(name, shared, 'per_second'):.0%}", owner])
    return Result(
        table(["design", "surge, requests/s", "of the shared pool's", "the owner's 32 POSTs take"], rows),
        [at_least("throughput with loans ÷ one shared pool", rounds.ratio(loans, shared, "per_second"), 0.9, "×")],
        bars("One origin surges within 72 sockets", rates, "requests/s"),
    )


def ports(lab: Lab) -> Result:
    """Sockets left in TIME_WAIT by requests that each end their connection."""
    requests = lab.count(3_200)
    endings = {"given up after 10 ms": ("stall", 10, 0), "`Connection: close`": ("close", 10_000, requests)}
    rows, ours = [], 0
    for ending, (path, patience, answers) in endings.items():
        for peer in ("watertight", "semaphores", "undici"):
            with lab.session():
                faulty = Faulty(lab)
                before = time_wait(faulty.ports[0])
                args = ["ports", f"{faulty.origins[0]}/{path}", "--requests", requests, "--patience", patience]
                client = lab.undici(*args) if peer == "undici" else lab.load(*args, "--peer", peer)
                if client.read()["answered"] != answers:
                    raise SystemExit(f"{peer}: not {answers} answers from /{path}")
                time.sleep(0.2)  # For the origin to finish the last closes.
                left = len(time_wait(faulty.ports[0]) - before)
                rows.append([f"{requests:,} requests, {ending}", PEERS[peer], f"{faulty.accepted():,}", f"{left:,}"])
                ours += left if peer == "watertight" else 0
    return Result(
        table(["work", "client", "connections", "left in TIME_WAIT"], rows, text_columns=2),
        [at_most("sockets that Watertight leaves in TIME_WAIT", ours, 0)],
    )


def time_wait(origin_port: int) -> set[str]:
    """The local addresses of client sockets in TIME_WAIT whose other end was `origin_port`."""
    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return {
        local for _, local, remote, state, *_ in sockets if state == "06" and remote.endswith(f":{origin_port:04X}")
    }


def rates(lab: Lab) -> Result:
    """The rate that callers get, against the one configured."""
    nginx = Nginx(lab)
    limits = {f"{rate:,}/s": rate for rate in (10, 1_000, 5_000)}

    def run(rate: int) -> Figures:
        return lab.load("rate", nginx.url(), "--per-second", rate, "--seconds", lab.seconds(2)).read()

    rounds = Rounds.among(lab, 18, {name: partial(run, rate) for name, rate in limits.items()})
    shares = {name: rounds.median(name, "per_second") / rate for name, rate in limits.items()}
    rows = [
        [name, f"{share * limits[name]:,.1f}/s", f"{share:.1%}", f"{max(rounds.values(name, 'busiest_second')):,}"]
        for name, share in shares.items()
    ]
    miss = 100 * max(abs(share - 1) for share in shares.values())
    return Result(
        table(["`rate`", "delivered", "of the setting", "most answers in any second"], rows),
        [at_most("the largest miss of a rate", miss, 5, "%")],
    )
