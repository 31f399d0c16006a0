"""Outcomes from a step function, by visiting every state that it can reach."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from riskmdp.errors import InputError, TooLarge
from riskmdp.model import ragged
from riskmdp.model.columns import LABELS
from riskmdp.model.labels import Labels
from riskmdp.model.outcomes import Outcomes
from riskmdp.runtime import memory, progress

Step = Callable[[Any, Any], Iterable[Any]]

MOST_STATES = 1_000_000
_BYTES_PER_OUTCOME = 150
_OUTCOMES_PER_CHECK = 2**20
_FORM = "Give a list of (probability, next_state, reward), each with perhaps a terminal flag and a dict of signals."


class Exploration:
    """Breadth first, so that a state's depth is the first step at which it can be met."""

    def __init__(self, step: Step, actions: Any, is_terminal: Callable[[Any], Any], pays: str, most: int) -> None:
        if not callable(step):
            raise InputError(f"The first argument must be a function step(state, action), not {step!r}.")
        if not callable(actions) and (isinstance(actions, str) or not isinstance(actions, Iterable)):
            raise InputError(f"actions must be a list, or a function that gives a state's list; not {actions!r}.")
        everywhere = None if callable(actions) else list(actions)
        self._actions_in = actions if everywhere is None else lambda state: everywhere
        self._step, self._is_terminal, self._pays, self._most = step, is_terminal, pays, most
        self._state_codes: dict[Hashable, int] = {}
        self._action_codes: dict[Hashable, int] = {}
        self._queue: list[tuple[Hashable, int]] = []
        self._depth: dict[int, int] = {}
        self._links, self._numbers = array("i"), array("d")
        self._signals: dict[str, dict[int, float]] = {}
        self.terminal: list[Hashable] = []
        """The states that end an episode on entry."""

    def outcomes(self, starts: Iterable[Hashable], horizon: int | None) -> Outcomes:
        for state in starts:
            self._code(state, 0)
        cut_short = False
        for done, (state, code) in enumerate(self._queue):  # it grows as we go
            if done % 1024 == 0:
                progress.report("Exploring", done / len(self._queue))
            if self._is_terminal(state):
                self.terminal.append(state)
            elif self._depth[code] == horizon:
                cut_short = True
            elif not sum(self._expand(code, state, action) for action in self._actions_in(state)):
                self.terminal.append(state)
        if not self._links:
            raise InputError("The start is terminal or has no actions. Choose another start.")
        return self._by_step(horizon) if cut_short and horizon else self._gathered()

    def _code(self, state: Hashable, depth: int | None) -> int:
        """With no depth, the state is met as an episode ends, and needs no visit."""
        try:
            code = self._state_codes.setdefault(state, len(self._state_codes))
        except TypeError:
            raise InputError(f"The state {state!r} is not hashable. Use a tuple or a frozen dataclass.") from None
        if code == self._most:
            raise TooLarge(
                f"More than {self._most:,} states can be reached; the latest is {state!r}. Bound or round the "
                f"state, or raise max_states."
            )
        if depth is not None and code not in self._depth:
            self._depth[code] = depth
            self._queue.append((state, code))
        return code

    def _expand(self, code: int, state: Hashable, action: Hashable) -> bool:
        def fault(problem: str) -> InputError:
            return InputError(f"For state {state!r} and action {action!r}, {problem}")

        if action is None or not isinstance(action, Hashable):
            raise fault("the action cannot be a label. Use text, a number or a tuple.")
        choice, depth = self._action_codes.setdefault(action, len(self._action_codes)), self._depth[code] + 1
        links, numbers, before = self._links, self._numbers, len(self._links)
        listed = self._step(state, action)
        if not isinstance(listed, Iterable):
            raise fault(f"the step function gave {listed!r}. {_FORM}")
        for outcome in listed:
            try:
                probability, arrival, paid, *more = outcome
                if probability == 0:
                    continue
                numbers.extend((probability, paid))
                ends = self._ends(more) if more else False
            except (TypeError, ValueError, OverflowError):
                raise fault(f"the step function gave the outcome {outcome!r}. {_FORM}") from None
            links.extend((code, choice, self._code(arrival, None if ends else depth), ends))
            if len(links) % (4 * _OUTCOMES_PER_CHECK) == 0:
                memory.require(_BYTES_PER_OUTCOME * len(links) / 4, "Exploring this model", "Make it smaller.")
        if len(links) == before:
            raise fault("no outcome has a probability above 0. Give one, or leave the action out of that state's.")
        return True

    def _ends(self, more: list[Any]) -> bool:
        """Note the latest outcome's signals, and give its terminal flag."""
        if isinstance(more[-1], Mapping):
            for name, value in more.pop().items():
                if not isinstance(name, str) or name in (self._pays, "reward", "probability", "step", *LABELS):
                    raise ValueError(name)
                self._signals.setdefault(name, {})[len(self._links) // 4] = float(value)
        if more not in ([], [False], [True]):
            raise ValueError(more)
        return more == [True]

    def _gathered(self) -> Outcomes:
        state, action, next_state, ends = np.reshape(self._links, (-1, 4)).T.copy()
        probability, paid = np.reshape(self._numbers, (-1, 2)).T.copy()
        signals = {self._pays: paid}
        for name, given in self._signals.items():
            signals[name] = np.zeros(len(paid))
            signals[name][list(given)] = list(given.values())
        labels = Labels(self._state_codes, "state"), Labels(self._action_codes, "action")
        step = np.zeros(len(paid), np.int8)
        return Outcomes(*labels, state, action, next_state, probability, signals, ends.astype(bool), step)

    def _by_step(self, horizon: int) -> Outcomes:
        """The horizon left states unvisited, so a state has outcomes only from the first step that can meet it."""
        outcomes, depth = self._gathered(), np.zeros(len(self._state_codes), np.int64)
        depth[list(self._depth)] = list(self._depth.values())
        known = np.searchsorted(depth[outcomes.state], np.arange(horizon), "right")
        memory.require(_BYTES_PER_OUTCOME * float(known.sum()), "This model", "Bound the state, or cut the horizon.")
        step, chosen = ragged.spans(np.zeros(horizon, np.int64), known)
        return replace(outcomes.take(chosen), step=step.astype(np.int32), first_step=0)
