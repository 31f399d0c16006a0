"""Everything that the paper computes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from riskmdp import worlds
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.nested import Nested
from riskmdp.model.mdp import MDP
from riskmdp.planning import dispatch
from riskmdp.planning.levels import Distortion, RiskLevels, distortion, risk_levels
from riskmdp.planning.levels.given import PAPER_LEVELS
from riskmdp.planning.results import Distribution, Result
from riskmdp.replays import Replay, replay

CHOICE = Distribution(np.arange(-4.0, 4), np.array([0.05, 0.05, 0.1, 0.15, 0.3, 0.2, 0.1, 0.05]), 0.0)
CHOICE_TAILS, CLIFF_TAILS, TREE_TAIL = (1.0, 0.3, 0.05), (1.0, 0.3, 0.05), 0.1
BRANCHES = {"b": (0.1, -1.5), "g": (0.9, 1.5)}
"""Each branch's chance and mean."""
SPREAD = 0.5


def tree(atoms: int = 100) -> MDP:
    """Figure 2. Each normal distribution becomes the means of equally likely slices, which keeps its tail means."""
    density = np.exp(-(ndtri(np.linspace(0, 1, atoms + 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
    rows = []
    for branch, (chance, mean) in BRANCHES.items():
        rows.append(("s", "go", branch, chance, 0.0))
        rows += [(branch, "go", "end", 1 / atoms, mean + SPREAD * z) for z in -atoms * np.diff(density)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])
    return MDP.from_table(table, horizon=2, start="s", terminal=["end"])


@dataclass(frozen=True)
class Study:
    """One world, under the best policies or a given one, at each of the paper's levels."""

    mdp: MDP
    policy: str | None = None

    @cached_property
    def nested(self) -> dict[float, Result]:
        objectives = {tail: Nested(CVaR(tail)) for tail in PAPER_LEVELS}
        if self.policy is None:
            return {tail: dispatch.solve(self.mdp, objective) for tail, objective in objectives.items()}
        return {tail: dispatch.evaluate(self.mdp, self.policy, objective) for tail, objective in objectives.items()}

    @cached_property
    def distortions(self) -> dict[float, Distortion]:
        return {tail: distortion(self.mdp, best.objective, best.policy) for tail, best in self.nested.items()}

    @cached_property
    def levels(self) -> RiskLevels:
        return risk_levels(self.mdp, PAPER_LEVELS, self.policy)

    @cached_property
    def starts(self) -> pd.DataFrame:
        return self.levels.compare().assign(nested=[best.value for best in self.nested.values()])

    def table(self, kind: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Values and tied best actions, states x levels, for "nested" or "precommitted" CVaR."""
        if kind == "nested":
            values = pd.DataFrame({tail: each.values for tail, each in self.distortions.items()})
            scores = pd.DataFrame({tail: each.action_values for tail, each in self.distortions.items()})
        else:
            values, scores = self.levels.values, self.levels.action_values
        best = scores >= scores.groupby("state", sort=False).transform("max") - 1e-5
        actions = best.groupby("state", sort=False).agg(lambda tied: tuple(tied.index[tied].get_level_values("action")))
        return values, actions.set_axis(values.index)


class Results:
    def __init__(self) -> None:
        self.line, self.cliff, self.pit = Study(worlds.line()), Study(worlds.cliff()), Study(worlds.pit())
        self.uniform = Study(self.line.mdp, "uniform")

    @cached_property
    def uniform_returns(self) -> Distribution:
        return dispatch.distribution(self.line.mdp, "uniform")

    @cached_property
    def tree(self) -> dict[str, float]:
        """Each approach's value of the root and the share of returns that it counts, and what happens at b."""
        mdp = tree()
        levels = risk_levels(mdp, [0.01, TREE_TAIL])
        raised = levels.next_levels("s", "go", TREE_TAIL).set_index("next_state").next_level["b"]
        nested = dispatch.solve(mdp, Nested(CVaR(TREE_TAIL)))
        weight = distortion(mdp, nested.objective).transitions.query("step == 0 and next_state == 'b'").weight.iloc[0]
        returns = dispatch.distribution(mdp, "uniform")
        mass = np.cumsum(returns.probabilities)
        tail_means = np.cumsum(returns.probabilities * returns.outcomes) / mass
        return {
            "weight of b": weight,
            "precommitted value": levels.start[TREE_TAIL],
            "precommitted level at b": raised,
            "precommitted share of returns": float(np.interp(levels.start[TREE_TAIL], tail_means, mass)),
            "nested value": nested.value,
            "nested share of returns": float(np.interp(nested.value, tail_means, mass)),
        }

    @cached_property
    def slips(self) -> list[tuple[int, float, str]]:
        """The cell, level and action of an agent that starts at level 0.3 and twice slips backward."""
        agent = self.line.levels.policy(0.3).agent(seed=0)
        story: list[tuple[int, float, str]] = []
        for cell in (5, 4, 3):
            action = agent.step(0, cell) if story else agent.start(cell)
            story.append((cell, agent.memory["level"], str(action)))
        return story

    @cached_property
    def replays(self) -> dict[str, dict[float, Replay]]:
        """By figure and tail."""
        line, pit = self.line.mdp, self.pit.mdp
        return {
            "6a": {tail: replay(line, Nested(CVaR(tail)), 7) for tail in PAPER_LEVELS[:0:-1]},
            "6b": {tail: replay(pit, Nested(CVaR(tail)), 7) for tail in (1.0, 0.1)},
            "7": {tail: replay(line, CVaR(tail), 6, levels=PAPER_LEVELS) for tail in (1.0, 0.3, 0.05)},
        }
