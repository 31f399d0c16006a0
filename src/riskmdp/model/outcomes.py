"""The checks that every list of outcomes passes, wherever it came from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from riskmdp.errors import InputError
from riskmdp.model import ragged
from riskmdp.model.chances import normalised
from riskmdp.model.labels import Labels

_LARGEST_REWARD = 1e100


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One entry per outcome. States and actions are codes into their labels."""

    states: Labels
    actions: Labels
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    signals: dict[str, np.ndarray]
    """The reward or cost, then any further signals, as the user gave them."""
    terminal: np.ndarray
    step: np.ndarray
    """Counted from 0; all 0 if outcomes do not differ by step."""
    first_step: int | None = None
    """What the user calls step 0, if outcomes differ by step."""
    locate: Callable[[int], str] | None = field(default=None, repr=False)
    """Says where an outcome stands in its source."""
    unused: dict[str, str] = field(default_factory=dict, repr=False)
    """Columns that are no signals because a cell is not a number, and a message about that cell."""

    def take(self, chosen: np.ndarray) -> "Outcomes":
        columns = ("state", "action", "next_state", "probability", "terminal", "step")
        locate = self.locate
        return replace(
            self,
            **{column: getattr(self, column)[chosen] for column in columns},
            signals={name: values[chosen] for name, values in self.signals.items()},
            locate=None if locate is None else lambda outcome: locate(chosen[outcome]),
        )

    def choice(self, outcome: int) -> str:
        state, action = self.states.values[self.state[outcome]], self.actions.values[self.action[outcome]]
        when = "" if self.first_step is None else f" at step {self.step[outcome] + self.first_step}"
        return f"state {state!r}, action {action!r}{when}"

    def where(self, outcome: int) -> str:
        return f"{self.locate(outcome)} ({self.choice(outcome)})" if self.locate else self.choice(outcome)


def check_numbers(outcomes: Outcomes) -> None:
    for name, values in {"probability": outcomes.probability, **outcomes.signals}.items():
        if name == "probability":
            good, wanted = np.isfinite(values) & (values >= 0), "a number from 0 to 1"
        else:
            good, wanted = np.abs(values) <= _LARGEST_REWARD, f"a finite number below {_LARGEST_REWARD:g}"
        if not good.all():
            bad = int(np.argmin(good))
            found = "missing or NaN" if np.isnan(values[bad]) else f"{values[bad]:g}"
            raise InputError(f"The {name} in {outcomes.where(bad)} is {found}. Make it {wanted}.")


def in_rows(outcomes: Outcomes) -> Outcomes:
    """Sorted by step, state and action, without impossible outcomes, each row summing to 1."""
    key = outcomes.step.astype(np.int64)
    for column, size in ((outcomes.state, len(outcomes.states)), (outcomes.action, len(outcomes.actions))):
        key *= size  # in place, as a large model has no room for copies
        key += column
    if (key[1:] < key[:-1]).any():
        order = ragged.stable_order(key)
        outcomes, key = outcomes.take(order), key[order]
    first = np.append(ragged.run_starts(key), len(key))
    del key
    probability, wrong = normalised(outcomes.probability, first)
    if len(wrong):
        raise InputError(_sum_message(outcomes, slice(first[wrong[0]], first[wrong[0] + 1]), len(wrong)))
    outcomes = replace(outcomes, probability=probability, locate=None)
    return outcomes if probability.all() else outcomes.take(np.flatnonzero(probability))


def _sum_message(outcomes: Outcomes, row: slice, how_many: int) -> str:
    probability = outcomes.probability[row]
    message = f"The probabilities of {outcomes.choice(row.start)} add up to {probability.sum():.6g}, not 1"
    message += f" ({how_many - 1:,} more are off too). " if how_many > 1 else ". "
    for name, values in list(outcomes.signals.items())[1:]:
        sums = ragged.pooled(probability, values[row])[0]
        if len(sums) > 1 and np.allclose(sums, 1, atol=0.01):
            return message + (
                f"They add up to 1 for each value of {name!r}, so the table seems to stack {len(sums)} "
                f"models. Keep the rows of one {name!r}."
            )
    if abs(probability.sum() - 100) < 1:
        return message + "If they are percentages, divide them by 100."
    state, action = (
        outcomes.states.values[outcomes.state[row.start]],
        outcomes.actions.values[outcomes.action[row.start]],
    )
    twins = outcomes.states.lookalikes(state) + outcomes.actions.lookalikes(action)
    return message + "Correct them, or look for a missing or repeated outcome." + twins


def check_links(outcomes: Outcomes, has_rows: np.ndarray, starts: np.ndarray) -> None:
    """Wherever an episode may begin or go on, `has_rows`, by (step, state), must hold."""
    labels = outcomes.states
    for state in starts[~has_rows[0, starts]]:
        raise InputError(f"The start {labels.values[state]!r} has no rows to begin with. Choose another start.")
    if has_rows.all():
        return
    if outcomes.first_step is None:
        dangling = ~has_rows[0, outcomes.next_state]
    else:
        after_the_last = np.ones(has_rows.shape[1], bool)
        dangling = ~np.vstack([has_rows[1:], after_the_last])[outcomes.step, outcomes.next_state]
    for outcome in np.flatnonzero(dangling & ~outcomes.terminal)[:1]:
        label = labels.values[outcomes.next_state[outcome]]
        when = "" if outcomes.first_step is None else " at the next step"
        raise InputError(
            f"The next state {label!r} of {outcomes.choice(int(outcome))} has no rows{when}. Check its "
            f"spelling.{labels.lookalikes(label)} If the episode ends there, name it in terminal=[...] "
            f"(--terminal on the command line), or flag the outcome in a 'terminal' column."
        )


def idle(outcomes: Outcomes) -> np.ndarray:
    """States that can never be left and pay nothing; entering one is as good as ending."""
    lively = outcomes.next_state != outcomes.state
    for values in outcomes.signals.values():
        lively |= values != 0
    found = np.ones(len(outcomes.states), bool)
    found[outcomes.state[lively]] = False
    return found
