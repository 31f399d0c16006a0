"""From tables over a ladder to a policy that remembers totals."""

import math
from collections.abc import Sequence

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.planning.constrained.ladders import Ladder
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.policies.policy import Policy
from riskmdp.policies.totals import Pieces, Totals, decisions


def policy(mdp: MDP, unrolling: Unrolling, ladder: Ladder, tables: Sequence[np.ndarray], chances: np.ndarray) -> Policy:
    """It draws one of the tables at the start."""
    actions, parts = np.append(mdp.row_action, -1).astype(np.int32), []
    shape = [len(track.points) for track in ladder.tracks]
    strides = np.array([math.prod(shape[position + 1 :]) for position in range(len(shape))], np.int64)
    plans = math.prod(shape) * np.arange(len(tables))[:, None]
    line = shape[-1] if shape else 1
    by_plan = [ladder.by_step(table) for table in tables]
    for step, (layer, first_row, _) in enumerate(ladder.stages):
        modes = (plans + strides @ ladder.positions[step]).ravel()
        # On another model, a total may be below all of this step's. It then takes the rule of the least.
        lowest = ragged.run_starts(modes // line)
        modes[lowest] -= modes[lowest] % line
        found = Pieces.of(np.hstack([choices[step] for choices in by_plan]), modes)
        state = ragged.owners(ragged.offsets(found.counts))
        rows = np.where(first_row[state + 1] > first_row[state], first_row[state] + found.entry, -1)
        parts.append(found._replace(entry=actions[rows if layer is unrolling.layer else unrolling.rest.rows[state]]))
    worth = [stage.worth for stage in ladder.stages if stage.layer is unrolling.layer]
    kept = () if ladder.brinks is None else [positions[:, [0, -1]] for positions in ladder.positions[1:]]
    memory = Totals.of(ladder.tracks, worth, chances, kept) if ladder.tracks or len(tables) > 1 else None
    rules, settles = decisions(parts), mdp.horizon is None
    return Policy(
        mdp.state_labels, mdp.action_labels, rules, len(parts), memory, mdp.sign, settles, made_for=mdp.fingerprint
    )
