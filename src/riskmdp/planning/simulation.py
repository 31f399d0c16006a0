"""Sampled episodes."""

from typing import Any

import numpy as np
from numba import uint64

from riskmdp.errors import NotFinite, count
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.model.process import Graph, Process
from riskmdp.planning import product
from riskmdp.planning.results import Simulation
from riskmdp.policies import stepping
from riskmdp.policies.agent import generator
from riskmdp.policies.binding import Binding
from riskmdp.policies.modes import Draws, Modes
from riskmdp.policies.plain import as_policy
from riskmdp.runtime import memory, progress, threads
from riskmdp.runtime.jit import inlined, kernel

_STEPS_PER_CALL = 20_000_000
_UNDISCOUNTED_STEPS = 200_000


@inlined
def _uniform(stream: int) -> tuple[int, float]:
    """SplitMix64. Each episode has a stream of its own, so threads cannot change what a seed gives."""
    stream += uint64(0x9E3779B97F4A7C15)
    bits = (stream ^ (stream >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return stream, np.int64((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53


@kernel
def _play(
    graph: Graph,
    row_action: np.ndarray,
    discount: float,
    strides: tuple[int, int, int],
    decisions: stepping.Decisions,
    budget: stepping.Budget,
    own_state: np.ndarray,
    model_action: np.ndarray,
    steps: int,
    quiet_by: int,
    streams: np.ndarray,
    states: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Play an episode from each state. Returns one in which the policy had no action, or that still paid
    after step `quiet_by` and did not end; otherwise -1.
    """
    for episode in range(len(states)):
        stream, state = streams[episode], states[episode]
        total, weight, held, step, last_paid = 0.0, 1.0, budget.start, 0, 0
        while step < steps and state < len(own_state):
            node = state + step * strides[0]
            row, end = graph.first_row[node], graph.first_row[node + 1]
            if row == end:
                break
            own_node = max(own_state[state], 0) + min(step, strides[2]) * strides[1]
            choice = stepping.find_piece(decisions.first_piece, decisions.edge, own_node, held)
            if len(decisions.weight):
                stream, coin = _uniform(stream)
                choice = stepping.draw(decisions.first_choice, decisions.weight, choice, coin)
            action = model_action[decisions.action[choice]]
            row = min(row + max(action, 0), end - 1)  # rows are in order of action, so it is here or before
            while row > graph.first_row[node] and row_action[row] > action:
                row -= 1
            if row_action[row] != action or own_state[state] < 0:
                states[episode], lengths[episode] = state, step
                return episode
            stream, coin = _uniform(stream)
            outcome = stepping.draw(graph.first_outcome, graph.probability, row, coin)
            total += weight * graph.reward[outcome]
            last_paid = step if graph.reward[outcome] else last_paid
            if len(decisions.edge):
                held = stepping.spend(budget, held, graph.reward[outcome])
            state, weight, step = graph.successor[outcome], weight * discount, step + 1
        returns[episode], lengths[episode] = total, step
        if step == steps and last_paid > quiet_by and state < len(own_state):
            states[episode] = state
            return episode
    return -1


def simulate(mdp: MDP, policy: Any, episodes: int = 1000, seed: Any = None) -> Simulation:
    """Play a policy, in any form that `evaluate` takes, for some episodes."""
    binding = Binding(checked_model(mdp), as_policy(mdp, policy))
    episodes, process = count("episodes", episodes), mdp.process
    memory.require(64 * episodes, f"Simulating {episodes:,} episodes", "Ask for fewer.")
    steps = _longest_episode(process)
    play = _side_by_side if isinstance(binding.policy.memory, Modes) else _one_by_one
    returns, lengths = play(binding, episodes, steps, generator(seed))
    return Simulation(mdp.sign * returns + 0.0, lengths, None if process.horizon else steps)


def _longest_episode(process: Process) -> int:
    if process.undiscounted:
        return _UNDISCOUNTED_STEPS + 100 * process.size
    return process.horizon or process.steps_until(1e-9 * process.typical_reward)


def _endless(mdp: MDP, state: int, steps: int) -> NotFinite:
    label = mdp.state_labels.values[state]
    return NotFinite(
        f"An episode is still going, and still being paid or charged, after {steps:,} steps, in state {label!r}. "
        f"Give a discount below 1 or a horizon, or a policy that ends.",
        label,
    )


def _side_by_side(binding: Binding, episodes: int, steps: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """All episodes take each step together, since a rule for modes works on arrays."""
    process = binding.mdp.process
    start, chances = product.opening(binding)
    pairs, live = random.choice(start, episodes, p=chances), np.arange(episodes)
    returns, lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
    for step in range(steps):
        distinct, position = np.unique(pairs, return_inverse=True)
        found = product.moves(binding, distinct, step)
        taken = Draws(found.which, np.arange(len(found.which)), found.probability).sampled(random, position)
        returns[live] += process.discount**step * found.reward[taken]
        lengths[live] += 1
        going = found.pair[taken] != product.END
        pairs, live = found.pair[taken[going]], live[going]
        if not len(live):
            break
        if process.undiscounted and step > steps // 2 and found.reward[taken[going]].any():
            raise _endless(binding.mdp, pairs[0] % process.size, step)
        progress.report("Simulating", step / steps)
    return returns, lengths


def _one_by_one(binding: Binding, episodes: int, steps: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    mdp, process, policy = binding.mdp, binding.mdp.process, binding.policy
    states = random.choice(process.start, episodes, p=process.start_probability)
    streams = random.integers(2**64, size=episodes, dtype=np.uint64)
    returns, lengths = np.empty(episodes), np.empty(episodes, np.int64)
    strides = (process.size * (process.layers > 1), len(policy.states), (policy.horizon or 1) - 1)
    fixed: tuple = (process.graph, mdp.row_action, process.discount, strides, policy.decisions)
    fixed += (policy.budget or stepping.Budget(), binding.own_state, binding.model_action, steps)
    fixed += (steps // 2 if process.undiscounted else steps,)

    def play(batch: slice) -> None:
        arrays = [array[batch] for array in (streams, states, returns, lengths)]

        def play_part(part: slice) -> None:
            if (stuck := _play(*fixed, *(array[part] for array in arrays))) >= 0:
                state, step = arrays[1][part][stuck], int(arrays[3][part][stuck])
                raise _endless(mdp, state, steps) if step == steps else binding.refusal(state, step)

        threads.split(play_part, len(arrays[0]), 10 * len(arrays[0]) * steps)

    per_call = max(_STEPS_PER_CALL // steps, 2)
    for begin in range(0, episodes, per_call):
        play(slice(begin, begin + per_call))
        progress.report("Simulating", (begin + per_call) / episodes)
    return returns, lengths
