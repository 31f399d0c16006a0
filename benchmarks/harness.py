"""What the suites share: timing, the yardstick, and the rows of the report."""

import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import peers
import problems

import riskmdp as rm


@dataclass
class Row:
    """A measurement. With neither bound, it is only reported."""

    work: str
    measured: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    def __str__(self):
        target = verdict = ""
        if self.at_most is not None:
            target, verdict = f"at most {self.at_most:g}", "met" if self.measured <= self.at_most else "MISSED"
        if self.at_least is not None:
            target, verdict = f"at least {self.at_least:g}", "met" if self.measured >= self.at_least else "MISSED"
        return f"| {self.work} | {self.measured:.3g} {self.unit} | {target} | {verdict} | {self.note} |"


def timed(work, budget=1.0, once=False):
    """The least time of a warm call, repeated for about `budget` seconds, and its result.

    A first call that takes over 20 s stands as it is, so warm long work up on a small input.
    """
    times = []
    while not times or (not once and times[0] < 20 and (len(times) < 2 or sum(times[1:]) < budget)):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


@dataclass
class Bench:
    """`models` is the folder of public models, or None, in which case their rows are left out."""

    models: Path | None

    @cached_property
    def cliffwalk(self):
        return rm.read(self.models / "cliffwalk-3294.csv", discount=0.95, start=3230)

    @cached_property
    def yardstick(self):
        """Seconds that QuantEcon takes to solve cliffwalk-3294 for the mean."""
        return timed(peers.quantecon(problems.Arrays.of(self.cliffwalk)))[0]

    def in_yardsticks(self, work, seconds, at_most):
        note = f"{seconds:.3g} s; QuantEcon takes {self.yardstick:.3g} s"
        return Row(work, seconds / self.yardstick, "QuantEcon solves", at_most, note=note)

    def hau(self, name):
        return rm.read(self.models / "hau" / f"{name}.csv", discount=0.9, start=problems.HAU[name][0])
