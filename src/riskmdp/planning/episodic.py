"""An undiscounted process, reshaped so that shortfall curves converge on it from both sides.

States between which the agent can move for free, and for ever, become one state, with a row for staying.
Returns may have no least value, so each state also gets a row for giving up at a loss far beyond reach.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.model.links import links
from riskmdp.model.process import Graph, Process
from riskmdp.planning import loops, nested
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.planning.plans import Pieces, Unbounded

_STAY, _GIVE_UP = -2, -3
# Giving up loses as much as this many episodes of usual length could, at the largest reward, if losses can recur.
_BEYOND_REACH = 1000


@dataclass(frozen=True, eq=False)
class Episodic(Process):
    usual_length: float = 1.0
    reach: float = 0.0

    @property
    def duration(self) -> float:
        return self.usual_length

    @property
    def return_range(self) -> tuple[float, float]:
        return -self.reach, self.reach


class Reshaped:
    def __init__(self, original: Process) -> None:
        self.original, graph = original, original.graph
        close = Tolerance(None, 1e-9, original.typical_reward)
        self.neutral = nested.solve(original, Mean(), close)
        self.owner, values = ragged.owners(graph.first_row), self.neutral.low_by_state
        with np.errstate(invalid="ignore"):
            regret = values[self.owner] - Backups(original, Mean()).scores(values)
        usable = np.isfinite(regret) & loops.reachable(original)[self.owner]
        self.free, group = loops.end_components(original, usable & (original.reward_size == 0))
        self.leader = np.unique(group, return_index=True)[1][group]

        tied = regret <= 1e-9 * (np.abs(values[self.owner]) + original.reward_size)
        lasting, loop = loops.end_components(original, usable & tied)
        state, on_a_loop = loops.origins(original), lasting[ragged.owners(graph.first_outcome)]
        gaining, losing = (state[on_a_loop & (sign * graph.reward > 0)] for sign in (1, -1))
        for swinging in gaining[np.isin(loop[gaining], loop[losing])][:1]:
            raise Unbounded(int(swinging), 0)

        rows = np.flatnonzero(usable & ~self.free)
        waiting = np.unique(self.leader[self.owner[self.free]])
        acting = np.union1d(self.leader[self.owner[rows]], waiting)
        best = self.neutral.choice[np.unique(self.owner[usable])]
        moving = original.keeping(
            best[~(self.free[best] & (self.neutral.high_by_state * values <= 0)[self.owner[best]])]
        )
        lengths = nested.solve(moving.paying(np.ones(len(moving.graph.reward))), Mean(), close).low_by_state
        length = float(lengths[np.isfinite(lengths)].max()) + 1
        reach = np.abs(graph.reward).max() or 1.0
        if graph.reward[graph.successor < original.size].min(initial=0) < 0:
            reach *= _BEYOND_REACH * length

        node = np.concatenate([self.leader[self.owner[rows]], waiting, acting])
        order = np.argsort(node, kind="stable")
        self.source = np.concatenate([rows, np.full(len(waiting), _STAY), np.full(len(acting), _GIVE_UP)])[order]
        added = self.source < 0
        begin = np.where(added, 0, graph.first_outcome[np.maximum(self.source, 0)])
        end = np.where(added, 1, graph.first_outcome[np.maximum(self.source, 0) + 1])
        row, outcome = ragged.spans(begin, end)
        reshaped = Graph.of(
            ragged.offsets(np.bincount(node, minlength=original.size)),
            ragged.offsets(end - begin),
            np.where(added[row], original.size, self.leader[graph.successor[outcome]]),
            np.where(added[row], 1.0, graph.probability[outcome]),
            np.where(added[row], -reach * (self.source[row] == _GIVE_UP), graph.reward[outcome]),
        )
        start = self.leader[original.start], original.start_probability
        self.process = Episodic(
            reshaped, original.size, 1.0, None, *start, length, reach, inherited_reward=original.typical_reward
        )

    def restored(self, pieces: Pieces) -> Pieces:
        """Rules for the original. In a merged state, the agent heads for the one that has the chosen row."""
        counts, edge, rows = pieces
        state, piece = ragged.members(ragged.offsets(counts), self.leader[:-1])
        chosen = np.where(rows < 0, _GIVE_UP, self.source[rows])[piece]
        taken = np.where(chosen == _GIVE_UP, self.neutral.choice[state], chosen)
        any_free = np.full(self.original.size, -1)
        any_free[self.owner[self.free]] = np.flatnonzero(self.free)
        taken = np.where(chosen == _STAY, any_free[state], taken)
        goal = np.where(chosen >= 0, self.owner[np.maximum(chosen, 0)], state)
        if (away := np.flatnonzero(goal != state)).size:
            # Backward links, through a node for each row, so that a search from a goal finds the row to take.
            graph, size, free = self.original.graph, self.original.size, np.flatnonzero(self.free)
            which, outcome = ragged.members(graph.first_outcome, free)
            origin = np.append(graph.successor[outcome], size + np.arange(len(free)))
            back = links(origin, np.append(size + which, self.owner[free]), size + len(free)).astype(float)
            for target in np.unique(goal[away]):
                heading = away[goal[away] == target]
                taken[heading] = free[csgraph.breadth_first_order(back, target)[1][state[heading]] - size]
        return counts[self.leader[:-1]], edge[piece], taken
