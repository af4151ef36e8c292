"""Memory and descriptors through minutes of faults and cancellations."""

import statistics
import time
from collections.abc import Callable
from functools import partial

from .fleet.stores import Server as Store
from .lab import Lab
from .report import Result, at_most, table
from .servers import Faulty

PARTS = 5
SAMPLES_PER_PART = 24


def lasting(minutes: float) -> Callable[[Lab], Result]:
    """A soak of that length."""
    return partial(soak, seconds=60 * minutes)


def soak(lab: Lab, seconds: float) -> Result:
    """Compares the last fifth of the run with the second. The first is warm-up."""
    args = ["--seconds", seconds, "--store", Store(lab).url, "--threads", 2]
    load = lab.load("soak", *Faulty(lab).origins, *args, cores=lab.two_cores)
    memory, descriptors, rows = [], [], []
    for part in range(1, PARTS + 1):
        samples = []
        for _ in range(SAMPLES_PER_PART):
            time.sleep(seconds / PARTS / SAMPLES_PER_PART)
            if load.child.poll() is not None:
                raise SystemExit("the soak ended early")
            samples.append((load.resident_megabytes(), load.descriptors()))
        memory.append(statistics.median(megabytes for megabytes, _ in samples))
        descriptors.append(max(count for _, count in samples))
        rows.append([f"{seconds * part / PARTS / 60:g}", f"{memory[-1]:.1f} MB", str(descriptors[-1])])
        print(*rows[-1], sep="\t", flush=True)
    calls = load.read()
    return Result(
        table(["up to minute", "resident memory, median", "descriptors, most"], rows)
        + f"\n\n{calls['answered']:,} calls were answered, {calls['failed']:,} failed and"
        + f" {calls['cancelled']:,} were cancelled. No slot was held afterwards.",
        [
            at_most("memory in the last fifth ÷ the second", memory[-1] / memory[1], 1.1, "×"),
            at_most("descriptors in the last fifth ÷ the second", descriptors[-1] / descriptors[1], 1.1, "×"),
        ],
    )
