"""Arrays as tables in the user's labels and units."""

import numpy as np
import pandas as pd

from riskmdp.model import ragged
from riskmdp.model.mdp import MDP


def by_state(mdp: MDP, values: np.ndarray) -> pd.DataFrame:
    """The first step's values, states x levels."""
    return pd.DataFrame(mdp.sign * values[: mdp.process.size] + 0.0, mdp.state_labels.index)


def by_action(mdp: MDP, scores: np.ndarray) -> pd.DataFrame:
    """Q-values of the first step's rows."""
    state = mdp.state_labels.index.to_flat_index()[ragged.owners(mdp.process.at(0).first_row)]
    labels = pd.DataFrame({"state": state, "action": mdp.action_labels.index[mdp.row_action[: len(state)]]})
    return pd.DataFrame(mdp.sign * scores + 0.0, pd.MultiIndex.from_frame(labels))
