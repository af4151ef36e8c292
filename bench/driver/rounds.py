"""Taking turns. A machine's speed drifts, so only figures from the same round are compared."""

import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping

from .lab import Figures, Lab

Contenders = Mapping[str, Callable[[], Figures]]

MOST = 31
ROUNDS_PER_START = 3


class Rounds:
    """Every contender's figures, round by round."""

    def __init__(self) -> None:
        self.rounds: list[dict[str, Figures]] = []
        self._order = random.Random(0)

    @classmethod
    def among(cls, lab: Lab, seconds: float, contenders: Contenders, fewest: int = 3) -> "Rounds":
        """Runs rounds for about `seconds` in all, and at least `fewest`."""
        rounds = cls()
        for _ in turns(lab, seconds, fewest):
            rounds.run(contenders)
        return rounds

    @classmethod
    def afresh(cls, lab: Lab, seconds: float, start: Callable[[], Contenders], fewest: int) -> "Rounds":
        """Likewise, with new processes for every few rounds: `start` is called at least `fewest` times.

        A process keeps the luck that it had with its heap and its connections, which can be worth a
        tenth of its time. More rounds of the same process would only measure that more exactly.
        """
        rounds = cls()
        for _ in turns(lab, seconds, fewest):
            with lab.session():
                contenders = start()
                for warm_up in contenders.values():
                    warm_up()
                for _ in range(1 if lab.smoke else ROUNDS_PER_START):
                    rounds.run(contenders)
        return rounds

    def run(self, contenders: Contenders) -> None:
        """One more round. In a rotation, each would always run in the wake of the same other."""
        order = self._order.sample(list(contenders), len(contenders))
        self.rounds.append({name: contenders[name]() for name in order})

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
        return statistics.median(self._ratios(name, base, key))

    def middle_half(self, name: str, base: str, key: str) -> str:
        """How far those ratios spread."""
        ratios = sorted(self._ratios(name, base, key))
        quarter = len(ratios) // 4
        return f"{ratios[quarter]:.2f} to {ratios[-1 - quarter]:.2f}"

    def expect(self, key: str, value: float) -> None:
        """Stops unless everybody did the same work."""
        for name in self.rounds[0]:
            if set(self.values(name, key)) != {value}:
                raise SystemExit(f"{name}: {key} is {self.values(name, key)}, not {value}")

    def _ratios(self, name: str, base: str, key: str) -> list[float]:
        return [figures[name][key] / figures[base][key] for figures in self.rounds]


def turns(lab: Lab, seconds: float, fewest: int) -> Iterator[None]:
    """Yields `fewest` times, and then for as long as one more turn would end within `seconds`."""
    started = time.monotonic()
    for done in range(1, MOST + 1):
        yield
        after_next = (time.monotonic() - started) * (done + 1) / done
        if lab.smoke or (done >= fewest and after_next > seconds):
            return
