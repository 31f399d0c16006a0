"""Learning in Gymnasium environments."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import riskmdp as rm


class Lever(gym.Env):
    """Action 6 pays more, at a noisy cost. Nothing is on a lattice, and the spaces do not begin at 0."""

    observation_space = gym.spaces.Discrete(2, start=10)
    action_space = gym.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.int64(10), {}

    def step(self, action):
        assert self.action_space.contains(action)
        bold, (noise, shock) = action == 6, self.np_random.normal(size=2)
        return 11, np.float32(bold + 0.2 * noise), False, False, {"cost": bold * (1 + 0.5 * shock)}


def test_a_limit_on_a_continuous_cost_is_learnt():
    limit = rm.AtMost(rm.Entropic(1), 0.7, of="cost")
    run = rm.learn(Lever(), subject_to=[limit], episodes=3000, horizon=1)
    # Boldness with chance p has E[exp(cost)] = 1 - p + p exp(1.125).
    best = np.expm1(0.7) / np.expm1(1.125)
    bold = np.mean([run.policy.agent(seed).start(10) == 6 for seed in range(3000)])
    assert best - 0.07 < bold < best + 0.025
    assert run.episodes["total_reward"].tail(1500).mean() == pytest.approx(best, abs=0.06)
    assert run.episodes[["value", "risk", "regret", "violation"]].isna().all(axis=None)


@pytest.mark.parametrize("learner", [None, rm.PrimalDual()], ids=["default", "paper"])
def test_seeds_repeat_however_the_environment_is_given(learner):
    asked = {"subject_to": [rm.AtMost(rm.CVaR(0.5), 1, of="cost")], "episodes": 15, "horizon": 2, "learner": learner}
    both = rm.learn(Lever(), seeds=2, **asked).episodes
    pd.testing.assert_frame_equal(both, rm.learn(Lever, seeds=2, **asked).episodes)
    pd.testing.assert_frame_equal(both[15:].reset_index(drop=True), rm.learn(Lever(), seeds=[1], **asked).episodes)


def test_an_environment_is_scored_on_a_model():
    env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=8)
    run = rm.learn(env, episodes=150, model=rm.MDP.from_gymnasium(env, horizon=8))
    assert np.allclose(run.episodes["value"], run.episodes["total_reward"])
    assert run.final["value"][0] == pytest.approx(1)


def test_tuple_observations_and_names():
    run = rm.learn("Blackjack-v1", episodes=30, horizon=10)
    assert set(run.episodes["total_reward"]) <= {-1, 0, 1}
    assert run.policy.agent().start((20, 5, 0)) in (0, 1)


@pytest.mark.parametrize("learner", [None, rm.PrimalDual()], ids=["default", "paper"])
def test_masked_actions_are_never_taken(learner):
    rows = [(0, 1, 1, 1, 0, 0), (0, 2, 1, 1, 1, 0), (1, 0, 0, 1, 0, 0), (1, 2, 0, 1, 2, 0)]
    world = rm.MDP.from_table(
        pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward", "cost"]), horizon=4
    )
    run = rm.learn(world.to_gymnasium(), subject_to=[rm.AtMost(rm.Mean(), 1, of="cost")], episodes=60, learner=learner)
    assert run.visits[0].astype(bool).sum(axis=1).tolist() == [2, 2]
    assert run.episodes["total_reward"].tail(10).median() == 6


@pytest.mark.parametrize(
    ("world", "asked", "message"),
    [
        (Lever(), {}, "horizon"),
        (Lever(), {"horizon": 1, "subject_to": [rm.AtMost(rm.Mean(), 1, of="harm")]}, "no 'harm'; it has 'cost'"),
        (Lever(), {"model": rm.worlds.slides()}, "from_gymnasium"),
        (gym.wrappers.TransformReward(Lever(), lambda _: np.nan), {"horizon": 1}, "reward"),
        ("CartPole-v1", {}, "(?i)discrete"),
        ("FrozenLake-v1", {"horizon": 101}, "at most 100"),
        ("Nowhere-v0", {}, "Nowhere"),
    ],
)
def test_bad_environments_are_refused_by_name(world, asked, message):
    with pytest.raises(rm.InputError, match=message):
        rm.learn(world, episodes=2, **asked)


class Tide(gym.Env):
    """The action that pays changes with the step, which the observation does not show."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.np_random.random() < (0.8 if action == self.time % 2 else 0.2), self.time == 4, False, {}


def test_outcomes_that_differ_by_step_are_noticed():
    assert rm.learn(Tide(), episodes=400, horizon=4).policy.table()["action"].tolist() == [1, 0, 1, 0]


def test_steps_that_do_not_differ_raise_no_alarm():
    class Watching(rm.learning.PosteriorSampling):
        def final(self):
            assert self._drift is not None
            return super().final()

    assert rm.learn("FrozenLake-v1", episodes=800, learner=Watching()).episodes["total_reward"].tail(300).mean() > 0.5
