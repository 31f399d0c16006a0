"""The two-step task's CVaR and mean models."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, number
from riskmdp.fitting.ascent import Climber, Limits
from riskmdp.fitting.layout import Layout
from riskmdp.fitting.models import Model, Session, Subject
from riskmdp.fitting.parameters import Parameter, Space
from riskmdp.fitting.records import BLANK, UNKNOWN, Records
from riskmdp.fitting.twostep import learner
from riskmdp.fitting.twostep.learner import DIFFUSION, LONG_RUN_VARIANCE, RATE, SECOND, Mind, Trials
from riskmdp.model import ragged
from riskmdp.model.labels import Labels
from riskmdp.runtime import interruptible

MODELS = ("cvar", "mean")
_WEIGHT, _ANY_WEIGHT = (0.0, 30.0), (-1e3, 1e3)
_PARAMETERS = (
    Parameter("tail", (0.1, 1), (1e-3, 1), (0.1, 1)),
    Parameter("learning_rate", (0.01, 0.99), (0, 0.99), (0.2, 0.7)),
    Parameter("diffusion", (0.001, 0.09), (1e-4, 0.1), (0.005, 0.03)),
    Parameter("second_stage_weight", _WEIGHT, _ANY_WEIGHT, (2, 8)),
    Parameter("model_based_weight", _WEIGHT, _ANY_WEIGHT, (1, 8)),
    Parameter("model_free_weight", _WEIGHT, _ANY_WEIGHT, (0.5, 4)),
    Parameter("stickiness", _WEIGHT, _ANY_WEIGHT, (0, 1.5)),
)
# The mean model is the CVaR model at tail 1, where variances play no part.
_AT_THE_MEAN = {"tail": 1.0, "diffusion": 0.001}
_WALL = np.array([0, 1, 1 / LONG_RUN_VARIANCE, 0, 0, 0, 0])
_COLUMNS = [
    "probability1",
    "probability2",
    "model_based_lead",
    "model_free_lead",
    "expected_reward",
    "variance",
    "value",
    "prediction_error",
]
_PAYOFFS, _DRIFT = (0.25, 0.75), 0.025
_TRIALS_PER_CALL = 5_000


@dataclass(frozen=True)
class TwoStep:
    """The two-step task. Each first choice leads to its own second state with probability `common`."""

    common: float = 0.7

    def __post_init__(self) -> None:
        object.__setattr__(self, "common", number("common", self.common, 0.5, 1))


class TwoStepModel(Model):
    layout = Layout(
        ("participant", "level1_choice", "level2_choice", "reward"),
        ("condition", "trial"),
        (("participant",), ("condition",), ("level1_choice",), ("level2_choice",), ("reward",)),
    )

    def __init__(self, task: TwoStep, name: str) -> None:
        self.common, self.name = task.common, name
        held = _AT_THE_MEAN if name == "mean" else {}
        self.absent, self.space = tuple(held), Space.of(_PARAMETERS, held)

    def subjects(self, records: Records) -> list[Subject]:
        first, second = _choices(records, "level1_choice", 2), _choices(records, "level2_choice", 4)
        made, reward = (first != BLANK) & (second != BLANK), records.numbers("reward")
        for position in np.flatnonzero(made & ~((reward >= 0) & (reward <= 1)))[:1]:
            raise InputError(
                f"The reward in {records.locate(position)} is {records.cell('reward', position)!r}. The two-step "
                f"models take rewards from 0 to 1, so code a win as 1 and no win as 0."
            )
        if len(np.unique(first[made])) > 1 and made.sum() >= 30 and second[made].max() < 2:
            raise InputError(
                "level2_choice is only ever 1 or 2. It must also show the second state: 1 or 2 in the state that "
                "level1_choice 1 commonly leads to, and 3 or 4 in the other."
            )
        if "condition" in records.keys:
            _check_blocked(records)
        subjects = []
        for key, positions in records.groups(np.arange(len(records))):
            kept = _in_order(records, positions)
            kept = kept[made[kept]]
            trials = Trials(first[kept], second[kept], reward[kept])
            subjects.append(Subject(key, kept, trials, 2 * len(kept), len(positions) - len(kept)))
        return subjects

    def prepare(self, points: np.ndarray) -> None:
        for point in points[points @ _WALL > 1 + 1e-6][:1]:
            raise InputError(
                f"A learning rate of {point[RATE]:g} with a diffusion of {point[DIFFUSION]:g} can make a variance "
                f"negative. Keep learning_rate + {_WALL[DIFFUSION]:g} * diffusion at most 1."
            )

    def starts(self, count: int | None) -> np.ndarray:
        low, high = self.space.bounds
        # An additive recurrence spreads any number of points evenly, with no seed.
        shares = (0.5 + np.arange(count or 10)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13, 17])) % 1
        shares[:, SECOND:] *= [0.3, 0.3, 0.2, 0.05]
        shares[:, DIFFUSION] **= 2
        near_zero = np.clip(0, low, high)
        return np.where(np.arange(7) < SECOND, low + shares * (high - low), near_zero + shares * (high - near_zero))

    def climb(self, data: Trials, points: np.ndarray, limits: Limits) -> np.ndarray:
        for axis in (DIFFUSION, RATE):
            excess = np.maximum(points @ _WALL - 1, 0) / _WALL[axis]
            points[:, axis] = np.maximum(points[:, axis] - excess, limits.low[axis])
        values, climber = np.full(len(points), -np.inf), Climber.of(len(_WALL))
        if limits.low @ _WALL <= 1 + 1e-6:
            mind, limits = Mind.of(self.common, climber.trial), limits._replace(wall=_WALL)
            size = 1 + _TRIALS_PER_CALL // (len(data.first) + 1)
            run: Any = interruptible.call if size == 1 else operator.call
            for part in (slice(begin, begin + size) for begin in range(0, len(points), size)):
                run(learner.climb, data, mind, points[part], limits, climber, values[part])
        return values

    def explain(self, data: Trials, point: np.ndarray) -> dict[str, np.ndarray]:
        table = np.empty((len(data.first), len(_COLUMNS)))
        learner.explain(data, Mind.of(self.common, point), table)
        columns = dict(zip(_COLUMNS, table.T, strict=True))
        return {name: column for name, column in columns.items() if name != "variance" or self.name != "mean"}

    def _played(self, count: int, point: np.ndarray, random: np.random.Generator) -> Trials:
        low, high = _PAYOFFS
        walk = random.uniform(0, high - low, 4) + np.cumsum(random.normal(0, _DRIFT, (count, 4)), axis=0)
        reflected = high - np.abs(walk % (2 * (high - low)) - (high - low))
        trials = Trials(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
        learner.play(trials, Mind.of(self.common, point), reflected, random.random((count, 4)))
        return trials

    def play(self, point: np.ndarray, session: Session, random: np.random.Generator) -> pd.DataFrame:
        first, second, reward = self._played(session.trials or 200, point, random)
        columns = {"level1_choice": first + 1, "level2_choice": second + 1, "reward": reward.astype(int)}
        return pd.DataFrame({"trial": np.arange(1, len(first) + 1), **columns})

    def replay(self, data: Trials, point: np.ndarray, random: np.random.Generator) -> Trials:
        return self._played(len(data.first), point, random)

    def behaviours(self) -> pd.DataFrame:
        after = [f"{outcome}, {way}" for outcome in ("rewarded", "unrewarded") for way in ("common", "rare")]
        return pd.DataFrame({"after": after, "action": "stay"})

    def tally(self, data: Trials) -> np.ndarray:
        kind = (2 * (data.reward < 0.5) + (data.first != data.second // 2))[:-1]
        return np.array([np.bincount(kind, weights, 4) for weights in (np.diff(data.first) == 0, None)], float)


def _choices(records: Records, role: str, options: int) -> np.ndarray:
    codes = records.codes(role, Labels(range(1, options + 1), role), response=True)
    for position in np.flatnonzero(codes == UNKNOWN)[:1]:
        raise InputError(
            f"The {role} in {records.locate(position)} is {records.cell(role, position)!r}. Number the options from "
            f"1 to {options}. If this marks a missed response, say so with missed= (--missed on the command line)."
        )
    return codes


def _in_order(records: Records, positions: np.ndarray) -> np.ndarray:
    """By trial number, if each has its own. Numbers that begin again in each block leave the table's order."""
    if "trial" not in records.columns:
        return positions
    numbers = pd.to_numeric(records.columns["trial"].iloc[positions], errors="coerce").astype(float)
    return positions[np.argsort(numbers.to_numpy())] if numbers.is_unique and np.isfinite(numbers).all() else positions


def _check_blocked(records: Records) -> None:
    """A learner cannot be followed through trials that are left out."""
    (person, _), (condition, _) = records.filled("participant"), records.filled("condition")
    order = np.argsort(person, kind="stable")
    begins = order[ragged.run_starts(person[order], condition[order])]
    for position in begins[pd.DataFrame({0: person[begins], 1: condition[begins]}).duplicated()][:1]:
        raise InputError(
            f"The participant in {records.locate(position)} returns to an earlier condition, and what they learn "
            f"carries across conditions. Fit these together, with by_condition=False (--pool-conditions). If each "
            f"block is a fresh game, give it its own condition."
        )
