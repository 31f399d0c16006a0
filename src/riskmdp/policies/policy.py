"""The one type of policy."""

from collections.abc import Hashable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.model import ragged
from riskmdp.model.fingerprint import Fingerprint
from riskmdp.model.labels import Labels
from riskmdp.model.wording import counted
from riskmdp.policies.agent import Agent
from riskmdp.policies.modes import Modes
from riskmdp.policies.stepping import Budget, Decisions
from riskmdp.runtime import memory
from riskmdp.runtime.shown import Shown


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Shown):
    """What to do in each state, perhaps by step, by a number held in memory, or at random.

    It is plain data, and acts through `agent` without its model.
    """

    states: Labels
    actions: Labels
    decisions: Decisions
    horizon: int | None = None
    """The number of steps that it covers, if it differs by step."""
    memory: Budget | Modes | None = None
    sign: float = 1.0
    """-1 if its model is in costs."""
    settles: bool = False
    """Whether the rules of its last step go on for ever."""
    made_for: Fingerprint | None = None

    @property
    def budget(self) -> Budget | None:
        return self.memory if isinstance(self.memory, Budget) else None

    def agent(self, seed: Any = None) -> Agent:
        """Something that plays an episode: `start(state)`, then `step(reward, next_state)`."""
        return Agent(self, seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write it to a file that `riskmdp.load` reads."""
        from riskmdp.io.saving import save

        save(self, path)

    def export(self, path: str | PathLike[str]) -> None:
        """Write its rules as CSV, for a person to read."""
        from riskmdp.io.rules import export

        export(self, path)

    def node(self, state: Any, step: Any) -> Any:
        return state if self.horizon is None else np.minimum(step, self.horizon - 1) * len(self.states) + state

    @property
    def first_piece(self) -> np.ndarray:
        listed = self.decisions.first_piece
        return listed if len(listed) else np.arange((self.horizon or 1) * len(self.states) + 1)

    @property
    def first_choice(self) -> np.ndarray:
        listed = self.decisions.first_choice
        return listed if len(listed) else np.arange(len(self.decisions.action) + 1)

    @property
    def weight(self) -> np.ndarray:
        return self.decisions.weight if len(self.decisions.weight) else np.ones(len(self.decisions.action))

    def table(self) -> pd.DataFrame:
        """A row per rule: the state, its step and range of the memory where they matter, and the action."""
        rules = len(self.decisions.action)
        memory.require(120 * rules, f"A table of {rules:,} rules", "Save the policy, or use its agent.")
        piece = ragged.owners(self.first_choice)
        step, state = np.divmod(ragged.owners(self.first_piece)[piece], len(self.states))
        columns = {"state": self.states.index.to_flat_index()[state]}
        if self.horizon is not None:
            columns = {"step": step, **columns}
        if self.memory is not None:
            columns |= {name: values[piece] for name, values in self._memory_by_piece().items()}
        columns["action"] = self.actions.index[self.decisions.action]
        if len(self.decisions.weight):
            columns["probability"] = self.decisions.weight
        return pd.DataFrame(columns)[self.decisions.action >= 0].reset_index(drop=True)

    def _memory_by_piece(self) -> dict[str, np.ndarray]:
        begin = self.decisions.edge
        end = np.append(begin[1:], np.inf)
        end[self.first_piece[1:] - 1] = np.inf
        if isinstance(self.memory, Modes):
            # A piece's rule holds from this mode up to the next piece's.
            return self.memory.meaning(np.ceil(np.maximum(begin, 0)).astype(np.int64))
        ends = np.sort(self.sign * np.stack([begin, end]), axis=0)
        return {"budget_from": ends[0], "budget_to": ends[1]}

    def __getitem__(self, state: Hashable) -> Hashable:
        """The action in a state, for a policy that needs to know nothing else."""
        if self.horizon is not None or self.memory is not None or len(self.decisions.weight):
            raise InputError("This policy's action depends on more than the state. Use .agent() or .table().")
        return self.agent().start(state)

    __iter__ = None  # or Python would iterate by indexing

    def __repr__(self) -> str:
        traits = [counted(len(self.states), "state")]
        traits += [counted(self.horizon, "step") + ", the last repeated" * self.settles] if self.horizon else []
        traits += [f"budget from {self.sign * self.budget.start:.6g}"] if self.budget else []
        traits += [f"remembers {type(self.memory).__name__.lower()}"] if isinstance(self.memory, Modes) else []
        traits += ["randomised"] if len(self.decisions.weight) else []
        return f"Policy({', '.join(traits)})"
