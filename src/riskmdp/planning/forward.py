"""The distribution of a policy's return, by carrying its histories forward."""

from dataclasses import dataclass

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.model import ragged
from riskmdp.planning.chain import Chain
from riskmdp.policies import stepping
from riskmdp.runtime import memory, progress

# Undiscounted histories are followed until the chance of any further reward is lost in rounding.
_NO_CHANCE, _MOST_STEPS = 1e-17, 100_000


@dataclass(frozen=True, eq=False)
class Histories:
    outcomes: np.ndarray
    probabilities: np.ndarray
    merged: bool
    """Whether histories that differ were merged, which makes this an estimate."""
    faint: bool
    """Whether some were too unlikely for floating point to follow."""
    finished: bool
    """Whether every history ended before the last step followed."""
    presence: list[np.ndarray]
    """By step, the chance of being in each state."""


def follow(chain: Chain, openings: np.ndarray, steps: int | None, quota: int) -> Histories:
    """Exact while there are at most `quota` histories; beyond that, those with near totals are merged.

    Totals are counted as if from the first of the opening budgets. With no `steps`, they run until nothing is paid.
    """
    process, quiet, open_ended = chain.process, 0, steps is None
    steps = steps or _MOST_STEPS + process.size
    memory.require(200 * quota * process.longest_row, "Following this policy's budget", "Allow a larger tolerance.")
    state, total = np.tile(process.start, len(openings)), np.repeat(openings[0] - openings, len(process.start))
    mass = np.tile(process.start_probability, len(openings)) / len(openings)
    ended, presence, merged, faint = [], [], False, False
    for step in range(steps):
        graph, shift, row = process.at(step), process.discount**step, np.empty(len(state), np.int64)
        with np.errstate(all="ignore"):
            held = (openings[0] - total) / shift
        presence.append(np.bincount(state, mass, process.size).astype(np.float32))
        stepping.find_pieces(graph.first_row, chain.edge, state, held, row)
        before, outcome = ragged.members(graph.first_outcome, row)
        state, total = graph.successor[outcome].astype(np.int64), total[before] + shift * graph.reward[outcome]
        mass = mass[before] * graph.probability[outcome]
        over, paying = state == process.size, mass @ (graph.reward[outcome] != 0)
        faint |= bool(mass.min(initial=1) < 1e-290)
        ended.append((mass[over], total[over]))
        live = ~over & (mass > 0)
        state, mass, total = state[live], mass[live], total[live]
        quiet = 0 if paying > _NO_CHANCE else quiet + 1
        if not len(state) or (open_ended and (mass.sum() < _NO_CHANCE or quiet > process.size)):
            break
        if not merged:
            mass, state, total = ragged.pooled(mass, state, total)
            merged = len(state) > quota
        if merged:
            state, mass, total = _merged(state, mass, total, quota)
        progress.report("Following the policy", step / steps)
    else:
        if open_ended:
            raise TooLarge(f"Some of this policy's episodes still pay after {steps:,} steps. Give the model a horizon.")
    finished = not len(state) or steps == process.horizon
    mass, total = map(np.concatenate, zip(*ended, (mass, total), strict=True))
    if merged:
        _, mass, total = _merged(np.zeros(len(mass), np.int64), mass, total, quota // 8)
    mass, total = ragged.pooled(mass[mass > 0], total[mass > 0])
    return Histories(total, mass, merged, faint, finished, presence)


def _merged(state: np.ndarray, mass: np.ndarray, total: np.ndarray, quota: int) -> tuple[np.ndarray, ...]:
    """About `quota` histories with the same mean in each state. Cells are finest where most mass lies."""
    present = np.maximum(np.bincount(state, mass), 1e-300)
    offset = total - (np.bincount(state, mass * total) / present)[state]
    spread = np.sqrt(np.bincount(state, mass * offset**2) / present)
    share = present**0.25
    cells = (8 + quota * share / share.sum()).astype(np.int64)
    position = 0.5 + 0.4999 * offset / (np.abs(offset) + 2 * spread[state] + 1e-300)
    first = ragged.offsets(cells)
    cell = first[state] + (position * cells[state]).astype(np.int64)
    mass, moment = np.bincount(cell, mass), np.bincount(cell, mass * total)
    filled = np.flatnonzero(mass > 1e-200)
    return np.searchsorted(first, filled, "right") - 1, mass[filled], moment[filled] / mass[filled]
