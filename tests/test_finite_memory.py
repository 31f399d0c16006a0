"""Policies with modes, or with a last step that goes on, against the same policy written into the model."""

from dataclasses import dataclass

import brute
import numpy as np
import pytest
from brute import holds

import riskmdp as rm
from riskmdp.policies.modes import Draws, Modes
from riskmdp.policies.plain import as_policy
from riskmdp.policies.stepping import Decisions


@dataclass(frozen=True, eq=False)
class Mood(Modes):
    """A gain cheers it up with chance 0.75; anything else leaves it low."""

    def begin(self, state):
        return Draws.certain(0 * state)

    def after(self, seen):
        cheered = 0.75 * (seen.signals["reward"] > 0)
        count = len(cheered)
        return Draws(
            np.repeat(np.arange(count), 2), np.tile([0, 1], count), np.stack([1 - cheered, cheered], 1).ravel()
        )

    def meaning(self, mode):
        return {"mood": np.array(["low", "high"])[mode]}


def moody(model):
    """The first action when low and the last when high, as a policy and as a model with no choices."""
    mdp, rows = model.mdp(), model.rows[0]
    actions = [mdp.action_labels.code(pick(rows[state])) for state in mdp.states for pick in (min, max)]
    decisions = Decisions.of(actions, first_piece=np.arange(0, len(actions) + 1, 2), edge=[-np.inf, 1] * len(rows))
    joint = {
        (mood, state): {
            "only": [
                ((after, s), p * q, r, ends)
                for s, p, r, ends in rows[state][pick(rows[state])]
                for after, q in ([(0, 0.25), (1, 0.75)] if r > 0 else [(0, 1)])
            ]
        }
        for state in rows
        for mood, pick in enumerate((min, max))
    }
    start = {(0, state): p for state, p in model.start.items()}
    policy = rm.Policy(mdp.state_labels, mdp.action_labels, decisions, memory=Mood())
    return mdp, policy, brute.Toy([joint], start, model.discount, model.horizon)


@pytest.mark.parametrize("seed", range(12))
def test_modes_are_evaluated_simulated_and_played(seed):
    model = brute.toy(seed, horizon=3)
    model.rows = model.rows[:1]
    mdp, policy, joint = moody(model)
    (atoms,) = brute.every_distribution(joint)
    assert holds(rm.evaluate(mdp, policy, rm.CVaR(0.3)), brute.cvar(atoms, 0.3))
    assert rm.distribution(mdp, policy).mean == pytest.approx(brute.mean(atoms), abs=1e-9)
    returns = rm.simulate(mdp, policy, episodes=20_000, seed=0).returns
    assert returns.mean() == pytest.approx(brute.mean(atoms), abs=0.04 * returns.std() + 1e-9)
    agent, state = policy.agent(seed=0), mdp.states[0]
    assert agent.start(state) == agent.step(-1, state) == min(model.rows[0][state])
    assert agent.memory == {"mood": "low"}
    assert set(policy.table().mood) == {"low", "high"}


@pytest.mark.parametrize("seed", range(6))
def test_modes_without_a_horizon(seed):
    mdp, policy, joint = moody(brute.toy(seed, None, (0.8,)))
    assert holds(rm.evaluate(mdp, policy, rm.Mean()), brute.nested(joint, brute.mean, 200))


def test_the_last_step_of_a_settling_policy_goes_on():
    table = {"state": 0, "action": ["a", "b"], "next_state": 0, "probability": 1, "reward": [1, 3], "cost": [5, 0]}
    mdp = rm.MDP.from_table(table, discount=0.5)
    policy = rm.Policy(**vars(as_policy(mdp, [{0: "a"}, {0: "b"}])) | {"settles": True})
    assert rm.evaluate(mdp, policy, rm.Mean()).value == pytest.approx(4)
    assert rm.evaluate(mdp, policy, rm.Mean(), of="cost").value == pytest.approx(5)
    assert rm.simulate(mdp, policy, episodes=2).returns == pytest.approx([4, 4])
    agent = policy.agent()
    assert [agent.start(0), agent.step(1, 0), agent.step(3, 0)] == ["a", "b", "b"]
