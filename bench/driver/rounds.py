"""Taking turns. A machine's speed drifts, so only figures from the same round are compared."""

import random
import statistics
import time
from collections.abc import Callable, Mapping

from .lab import Figures, Lab

MOST = 31


class Rounds:
    """Runs every contender once per round, for about `seconds` in all and at least `fewest` rounds."""

    def __init__(
        self, lab: Lab, seconds: float, contenders: Mapping[str, Callable[[], Figures]], fewest: int = 3
    ) -> None:
        self.rounds: list[dict[str, Figures]] = []
        names = list(contenders)
        order = random.Random(0)
        started = time.monotonic()
        while True:
            self.rounds.append({name: contenders[name]() for name in names})
            # In a rotation, each would always run in the wake of the same other contender.
            order.shuffle(names)
            done = len(self.rounds)
            after_next = (time.monotonic() - started) * (done + 1) / done
            if lab.smoke or done == MOST or (done >= fewest and after_next > seconds):
                break

    def __len__(self) -> int:
        return len(self.rounds)

    def values(self, name: str, key: str) -> list[float]:
        """A figure, from each round that has it."""
        return [figures[name][key] for figures in self.rounds if key in figures[name]]

    def median(self, name: str, key: str) -> float:
        """The median of a figure."""
        return statistics.median(self.values(name, key))

    def ratio(self, name: str, base: str, key: str) -> float:
        """The median over the rounds of `name`'s figure divided by `base`'s."""
        return statistics.median(figures[name][key] / figures[base][key] for figures in self.rounds)

    def expect(self, key: str, value: float) -> None:
        """Stops unless everybody did the same work."""
        for name in self.rounds[0]:
            if set(self.values(name, key)) != {value}:
                raise SystemExit(f"{name}: {key} is {self.values(name, key)}, not {value}")
