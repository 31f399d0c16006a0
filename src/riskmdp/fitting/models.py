"""What a model of choice must offer, to be fitted, simulated and checked."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.fitting.ascent import Limits
from riskmdp.fitting.layout import Layout
from riskmdp.fitting.parameters import Space
from riskmdp.fitting.records import Records
from riskmdp.model.labels import listing


@dataclass(frozen=True, eq=False)
class Subject:
    """One participant's trials, in one condition if conditions are fitted apart."""

    key: dict[str, Hashable]
    positions: np.ndarray
    """Where the trials with a response stand in the table, in the order played."""
    data: Any
    """Those trials, in the model's own arrays."""
    choices: int
    missed: int


@dataclass(frozen=True)
class Session:
    """How long a simulated participant plays; None is the task's default."""

    trials: int | None
    steps: int | None
    random_starts: bool


class Model(ABC):
    """A point is an array with a value for each parameter of `space`."""

    name: str
    space: Space
    layout: Layout
    absent: tuple[str, ...]
    """Parameters that are only there to share a kernel with another model."""

    useful_threads = 8
    """More would only queue for the interpreter."""
    abandoned = False
    """Ctrl-C reaches only the main thread, which sets this to stop the others."""

    @abstractmethod
    def subjects(self, records: Records) -> list[Subject]: ...

    @abstractmethod
    def prepare(self, points: np.ndarray) -> None:
        """Check these points, and do the work at them that participants share."""

    @abstractmethod
    def starts(self, count: int | None) -> np.ndarray:
        """Points from which to climb in the smooth parameters."""

    @abstractmethod
    def climb(self, data: Any, points: np.ndarray, limits: Limits) -> np.ndarray:
        """Move each point's smooth parameters to a peak, in place, and return the log likelihoods there."""

    @abstractmethod
    def explain(self, data: Any, point: np.ndarray) -> dict[str, np.ndarray]:
        """Columns with an entry for each trial."""

    @abstractmethod
    def play(self, point: np.ndarray, session: Session, random: np.random.Generator) -> pd.DataFrame:
        """A simulated participant's trials, as `subjects` reads them."""

    @abstractmethod
    def replay(self, data: Any, point: np.ndarray, random: np.random.Generator) -> Any:
        """Simulated data for a session like this one."""

    @abstractmethod
    def behaviours(self) -> pd.DataFrame:
        """A row that names each behaviour that a check counts."""

    @abstractmethod
    def tally(self, data: Any) -> np.ndarray:
        """Two rows: how often each behaviour was shown, and how often it could have been."""

    @property
    def shown(self) -> list[str]:
        """The parameters that users see, tail first."""
        return sorted((name for name in self.space.names if name not in self.absent), key=lambda name: name != "tail")

    @property
    def fitted(self) -> list[str]:
        return [name for name in self.shown if self.space.free[self.space.names.index(name)]]

    def stop_if_abandoned(self) -> None:
        if self.abandoned:
            raise RuntimeError("The fit was interrupted.")

    def checked(self, given: Any, role: str) -> dict[str, Any]:
        """Something for each of some parameters. A table's row may carry other entries too."""
        if isinstance(given, pd.Series):
            return {name: given[name] for name in self.shown if name in given}
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f"Give {role} by name, as in {{{self.shown[0]!r}: ...}}, not {given!r}.")
        if unknown := [name for name in given or {} if name not in self.shown]:
            raise InputError(
                f"The {self.name} model has no parameter {listing(unknown)}, named in {role}. It has "
                f"{listing(self.shown)}."
            )
        return dict(given or {})

    def point(self, given: Any) -> np.ndarray:
        point = self.space.point(self.checked(given, "the parameters"))
        self.prepare(point[None])
        return point

    def log_likelihood(self, data: Any, point: np.ndarray) -> float:
        nothing = np.zeros(len(point))
        return float(
            self.climb(data, point[None].copy(), Limits(point, point, nothing, nothing, nothing, np.inf, np.inf))[0]
        )
