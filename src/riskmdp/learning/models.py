"""Episodes drawn from a model."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from riskmdp.errors import InputError
from riskmdp.learning import budgets
from riskmdp.learning.plans import Playable
from riskmdp.learning.protocol import Steps, Task
from riskmdp.measures.nested import Objective
from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.planning.constrained import Constraint
from riskmdp.policies import stepping
from riskmdp.policies.binding import Binding
from riskmdp.policies.modes import Modes, Seen
from riskmdp.policies.policy import Policy
from riskmdp.runtime import memory
from riskmdp.runtime.jit import kernel


def task_of(mdp: MDP, objective: Objective, constraints: Sequence[Constraint], episodes: int) -> Task:
    if mdp.horizon is None:
        raise InputError("Learning goes by episodes, so the model needs a horizon. Give horizon= (--horizon).")
    for constraint in constraints:
        constraint.signal(mdp)
    allowed = np.broadcast_to(_rows(mdp) >= 0, (mdp.horizon, len(mdp.state_labels), len(mdp.action_labels)))
    timing = (mdp.horizon, mdp.discount, tuple(mdp.outcomes.signals), mdp.process.layers > 1)
    return Task(mdp.state_labels, mdp.action_labels, allowed, *timing, objective, tuple(constraints), episodes)


def _rows(mdp: MDP) -> np.ndarray:
    shape = (mdp.process.layers, len(mdp.state_labels), len(mdp.action_labels))
    memory.require(9.0 * np.prod(shape), "A table of every state and action", "Use fewer names for the actions.")
    row = np.full((shape[0] * shape[1], shape[2]), -1)
    row[ragged.owners(mdp.process.graph.first_row), mdp.row_action] = np.arange(len(mdp.row_action))
    return row.reshape(shape)


@kernel
def _draw_each(first: np.ndarray, weight: np.ndarray, owners: np.ndarray, coins: np.ndarray) -> None:
    for i in range(len(owners)):
        owners[i] = stepping.draw(first, weight, owners[i], coins[i])


def _draws(first: np.ndarray, weight: np.ndarray, owners: np.ndarray, coins: np.ndarray) -> np.ndarray:
    _draw_each(first, weight, drawn := owners.copy(), coins)
    return drawn


class ModelWorld:
    def __init__(self, mdp: MDP, task: Task) -> None:
        self.mdp, self.task = mdp, task
        self._start_edges = np.cumsum(mdp.process.start_probability[:-1])

    @cached_property
    def dynamics(self) -> budgets.Dynamics:
        mdp, process = self.mdp, self.mdp.process
        values = np.column_stack([mdp.outcomes.signals[name] for name in self.task.signals]).astype(float)
        next_state = mdp.outcomes.next_state.astype(np.int64)
        return budgets.Dynamics(process.graph, _rows(mdp), next_state, values, process.discount)

    def play(self, policy: Playable, episodes: int, random: np.random.Generator) -> Steps:
        if isinstance(policy, Policy):
            return self._side_by_side(Binding(self.mdp, policy), episodes, random)
        most, coins = episodes * self.task.horizon, random.random((episodes, self.task.horizon + 1))
        starts, codes = self._starts(coins[:, -1]), np.empty((most, 6), np.int64)
        taken = budgets.play(
            self.dynamics, policy, coins, starts, codes, values := np.empty((most, len(self.task.signals)))
        )
        return Steps(self.task, starts, codes[:taken], values[:taken])

    def _starts(self, coins: np.ndarray) -> np.ndarray:
        return self.mdp.process.start[self._start_edges.searchsorted(coins, "right")]

    def _side_by_side(self, binding: Binding, episodes: int, random: np.random.Generator) -> Steps:
        model, policy, mdp = self.dynamics, binding.policy, self.mdp
        graph, decisions, modes, size = model.graph, policy.decisions, policy.memory, len(mdp.state_labels)
        live = np.arange(episodes)
        starts = state = self._starts(random.random(episodes))
        held = np.full(episodes, (policy.budget or stepping.Budget()).start)
        if isinstance(modes, Modes):
            held = modes.begin(np.maximum(binding.own_state[state], 0)).sampled(random)
        acting = graph.first_row[state + 1] > graph.first_row[state]
        live, state, held, taken = live[acting], state[acting], held[acting], [np.empty((5, 0), np.int64)]
        for step in range(self.task.horizon):
            if not len(live):
                break
            own, piece, coins = binding.own_state[state], np.empty_like(live), random.random((2, len(live)))
            node = policy.node(np.maximum(own, 0), step)
            stepping.find_pieces(decisions.first_piece, decisions.edge, node, held.astype(float), piece)
            own_action = decisions.action[_draws(decisions.first_choice, decisions.weight, piece, coins[0])]
            action = binding.model_action[own_action]
            row = model.row[min(step, len(model.row) - 1), state, action]
            if (stuck := np.minimum(np.minimum(own, action), row)).min() < 0:
                raise binding.refusal(state[stuck.argmin()], step)
            outcome = _draws(graph.first_outcome, graph.probability, row, coins[1])
            taken.append(np.array([live, np.full_like(live, step), state, action, outcome]))
            going = np.flatnonzero((graph.successor[outcome] < size) & (step + 1 < self.task.horizon))
            live, held, outcome = live[going], held[going], outcome[going]
            state = model.next_state[outcome]
            if isinstance(modes, Modes) and len(live):
                signals = {name: mdp.outcomes.signals[name][outcome] for name in (mdp.pays, *modes.watched)}
                arrival = np.maximum(binding.own_state[state], 0)
                seen = Seen(held, np.full_like(live, step), own[going], own_action[going], arrival, signals)
                held = modes.after(seen).sampled(random)
            elif policy.budget:
                held = np.clip((held - graph.reward[outcome]) / policy.budget.discount, -1e200, 1e200)
        every = np.concatenate(taken, axis=1)
        *columns, outcome = every[:, np.argsort(every[0], kind="stable")]
        codes = np.column_stack([*columns, model.next_state[outcome], graph.successor[outcome] == size])
        return Steps(self.task, starts, codes, model.values[outcome])
