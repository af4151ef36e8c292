"""What a request costs: CPU time, instructions and memory."""

import re
import subprocess
from dataclasses import dataclass
from itertools import product

from .charts import bars
from .lab import Lab
from .report import Result, at_least, at_most, table
from .rounds import Rounds
from .servers import BODIES, Faulty, Nginx

PEERS = {
    "watertight": "Watertight",
    "reqwest": "reqwest",
    "semaphores": "reqwest + semaphores",
    "hyper-util": "hyper-util",
    "undici": "undici",
}
RUST_PEERS = [peer for peer in PEERS if peer != "undici"]


@dataclass(frozen=True)
class Work:
    """A row of the CPU table."""

    threads: int
    body: str
    protocol: str
    callers: int

    @property
    def title(self) -> str:
        """The row's first cell."""
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"{self.protocol}, {self.body}, {self.callers} callers, {threads}"


WORK = [Work(*row) for row in product((1, 2), BODIES, ("HTTP/1.1", "TLS", "HTTP/2"), (32, 256))]


def cpu(lab: Lab) -> Result:
    """CPU time per request, for every peer and kind of work."""
    nginx = Nginx(lab)
    measured = {work: cpu_rounds(lab, nginx, work) for work in WORK if lab.only in work.title}
    rows = []
    for work, rounds in measured.items():
        cells = [work.title, f"{rounds.median('watertight', 'cpu_us'):,.1f} µs"]
        for peer in list(PEERS)[1:]:
            ran = peer in rounds.rounds[0]
            cells.append(bold_if_lost(rounds.ratio(peer, "watertight", "cpu_us")) if ran else "–")
        rows.append([*cells, bold_if_lost(rounds.ratio("watertight", "reqwest", "per_second")), str(len(rounds))])

    against_reqwest = {work: rounds.ratio("reqwest", "watertight", "cpu_us") for work, rounds in measured.items()}
    first, worst = next(iter(measured)), min(against_reqwest, key=against_reqwest.__getitem__)
    own = measured[first].median("watertight", "cpu_us")
    times = {
        PEERS[peer]: own * measured[first].ratio(peer, "watertight", "cpu_us") for peer in measured[first].rounds[0]
    }
    return Result(
        table(["work", *PEERS.values(), "our requests/s ÷ reqwest's", "rounds"], rows),
        [
            at_least(f"reqwest's CPU ÷ ours ({first.title})", against_reqwest[first], 1.5, "×"),
            at_most(f"our CPU ÷ reqwest's on our worst row ({worst.title})", 1 / against_reqwest[worst], 1.05, "×"),
        ],
        bars(f"CPU per request: {first.title}", times, "µs"),
    )


def cpu_rounds(lab: Lab, nginx: Nginx, work: Work) -> Rounds:
    """Starts every peer, warms it up, and lets them take turns."""
    print(work.title, flush=True)
    requests = lab.count(8_192 if work.body == "100 B" else max(128, work.callers))
    args = ["fetch", nginx.url(work.protocol, work.body), "--rounds", "--requests", requests, "--callers", work.callers]
    if work.protocol != "HTTP/1.1":
        args += ["--ca-file", nginx.ca_file]
    cores = lab.one_core if work.threads == 1 else lab.two_cores
    with lab.session():
        peers = {peer: lab.load(*args, "--peer", peer, "--threads", work.threads, cores=cores) for peer in RUST_PEERS}
        if work.threads == 1:
            peers["undici"] = lab.undici(*args, *(["--http2"] if work.protocol == "HTTP/2" else []))
            for _ in range(3 if work.body == "100 B" else 0):
                peers["undici"].round()  # Its compiler takes longer to warm up.
        for process in peers.values():
            process.round()
        # The first row is the headline. With few rounds, the worst of so many rows would be mere noise.
        contenders = {peer: process.round for peer, process in peers.items()}
        rounds = Rounds(lab, 15 if work == WORK[0] else 4.5, contenders, fewest=11)
    rounds.expect("body_bytes", BODIES[work.body])
    return rounds


def bold_if_lost(ratio: float) -> str:
    """Marks a ratio that is not in Watertight's favour."""
    return f"**{ratio:.2f}×**" if round(ratio, 2) < 1 else f"{ratio:.2f}×"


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
            at_most("allocations per request", counts["watertight"]["allocations"], 15),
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
            rounds = Rounds(lab, seconds, {"few": few.round, "many": many.round})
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
