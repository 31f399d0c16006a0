"""Gymnasium, both ways."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

import riskmdp as rm
from riskmdp import envs
from riskmdp.cli import main

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.542026),
        ("FrozenLake8x8-v1", 0.414640),
        ("CliffWalkingSlippery-v1", -46.352672),
        (TAXI, 6.327464),
    ],
)
def test_known_values(name, value):
    mdp = rm.MDP.from_gymnasium(gym.make(name), discount=0.99, horizon=None)
    assert rm.solve(mdp, rm.Mean(), tolerance=1e-7).value == pytest.approx(value, abs=1e-6)


def test_the_step_limit_is_the_horizon():
    assert rm.MDP.from_gymnasium("FrozenLake8x8-v1").horizon == 200
    assert rm.MDP.from_gymnasium("FrozenLake8x8-v1", horizon=7).horizon == 7
    assert rm.MDP.from_gymnasium(gym.wrappers.TimeLimit(gym.make("FrozenLake-v1"), 12)).horizon == 12
    assert rm.MDP.from_gymnasium(gym.make("FrozenLake-v1").unwrapped, discount=0.9).horizon is None


def test_slips_of_probability_zero_are_no_risk():
    mdp = rm.MDP.from_gymnasium(gym.make("FrozenLake-v1", success_rate=1), discount=0.9)
    assert rm.solve(mdp, rm.CVaR(0)).value == pytest.approx(0.9**5)


def test_a_cvar_policy_earns_its_bounds_in_the_real_environment():
    env, tail = gym.make("CliffWalkingSlippery-v1"), 0.2
    mdp = rm.MDP.from_gymnasium(env, discount=0.95)
    assert {-1, -100} <= set(mdp.to_table().query("state == 36 and next_state == 36 and action == 0").reward)
    best = rm.solve(mdp, rm.CVaR(tail))
    returns = envs.rollout(env, best.policy, discount=0.95, episodes=1000, seed=0)
    error = np.minimum(returns, np.quantile(returns, tail)).std() / tail / np.sqrt(len(returns))
    assert error < 0.05
    assert best.bounds[0] - 4 * error <= rm.CVaR(tail)(returns) <= best.bounds[1] + 4 * error


class GoalBonus(gym.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, 2 * reward, *rest


class LateStart(gym.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.unwrapped.s = 1
        return 1, {}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.make(TAXI, fickle_passenger=True), "fickle_passenger"),
        (lambda: gym.wrappers.ClipReward(gym.make(TAXI), -1, 1), "ClipReward"),
        (lambda: gym.wrappers.StickyAction(gym.make("FrozenLake-v1"), 0.2), "StickyAction"),
        (lambda: GoalBonus(gym.make("FrozenLake8x8-v1")), r"gave \(63, 2.0, True\)"),
        (lambda: LateStart(gym.make("FrozenLake-v1")), "reset gave 1"),
        (lambda: "CartPole-v1", "no transition table"),
        (lambda: "Absent-v0", "cannot make"),
        (lambda: 3, "not a int"),
    ],
)
def test_an_environment_that_is_not_its_table_is_refused(make, cause):
    with pytest.raises(rm.InputError, match=cause):
        rm.MDP.from_gymnasium(make(), discount=0.9)


class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    def __init__(self, heads):
        self.P, self.heads, self.steps = [[[(0.5, 1, 1.0, True), (0.5, 0, 0.0, False)]]], heads, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        won = self.np_random.random() < self.heads
        return int(won), float(won), won, False, {}


def test_a_users_environment_is_checked_on_a_copy():
    fair = Coin(0.5)
    assert rm.solve(rm.MDP.from_gymnasium(gym.Wrapper(fair), horizon=2), rm.Mean()).value == pytest.approx(0.75)
    assert fair.steps == 0
    with pytest.raises(rm.InputError, match=r"stated chance is 0\.5"):
        rm.MDP.from_gymnasium(Coin(0.6), horizon=2)


def repairs():
    rows = [
        (1, "run", 1, 0.5, 1, 0.1, False),
        (1, "run", 3, 0.5, 2, 0.2, False),
        (3, "run", 3, 1.0, 9, 0.3, True),
        (3, "mend", 1, 1.0, 4, 0.4, False),
    ]
    columns = ["state", "action", "next_state", "probability", "cost", "fuel", "terminal"]
    return rm.MDP.from_table(pd.DataFrame(rows, columns=columns), horizon=5, start={1: 0.7, 3: 0.3})


@pytest.mark.parametrize("make", [repairs, *rm.worlds.BUILT_IN.values()])
def test_a_model_becomes_an_environment_and_comes_back(make):
    mdp = make()
    env, best = mdp.to_gymnasium(), rm.solve(mdp, rm.Mean())
    check_env(env)
    back = rm.solve(rm.MDP.from_gymnasium(env), rm.Mean())
    assert back.value == pytest.approx(mdp.sign * best.value, rel=1e-5)
    in_labels, in_numbers = (
        envs.rollout(env, solved.policy, discount=mdp.discount, episodes=40, seed=1) for solved in (best, back)
    )
    assert in_numbers == pytest.approx(mdp.sign * in_labels)
    spread = rm.simulate(mdp, best.policy, episodes=5000, seed=0).returns.std()
    assert abs(in_labels.mean() - best.value) <= 4 * spread / np.sqrt(40)


def test_what_a_step_shows():
    env = repairs().to_gymnasium()
    assert env.reset(seed=0, options={"start": 3})[0] == 3
    state, reward, terminated, truncated, info = env.step(1)
    assert (state, reward, terminated, truncated) == (1, -4, False, False)
    assert (info["cost"], info["fuel"], info["action"], info["action_mask"].tolist()) == (4, 0.4, "mend", [1, 0])
    steps = [env.step(1) for _ in range(4)]
    assert steps[0][4]["action"] == "run"
    assert [step[3] for step in steps] == [False, False, False, True]
    with pytest.raises(rm.InputError, match="not in Discrete"):
        env.step(2)


def test_the_worlds_are_registered():
    assert sum(name.startswith("riskmdp/") for name in gym.registry) == len(rm.worlds.BUILT_IN)
    env = gym.make("riskmdp/Cliff-v0")
    check_env(env.unwrapped)
    assert env.reset(seed=0)[1]["state"] == (3, 0)


def test_the_labels_of_a_space():
    space = gym.spaces.Tuple([gym.spaces.Discrete(2, start=4), gym.spaces.MultiDiscrete([1, 2])])
    assert envs.space_labels(space, "state") == [(4, (0, 0)), (4, (0, 1)), (5, (0, 0)), (5, (0, 1))]
    assert envs.label(space.sample()) in envs.space_labels(space, "state")
    with pytest.raises(rm.InputError, match="not a finite list"):
        envs.space_labels(gym.spaces.Box(0, 1), "state")


def test_the_command_line_takes_an_id(capsys):
    def value(*more):
        assert main(["solve", "FrozenLake-v1", "--json", *more]) == 0
        return json.loads(capsys.readouterr().out)["value"]

    assert value("--discount", "0.99", "--no-horizon") == pytest.approx(0.542026, abs=2e-6)
    assert value("--env", "is_slippery=false", "--env", "map_name=8x8") == pytest.approx(1)
    assert main(["check", "FrozenLake-v1", "--env", "map_name=9x9"]) == 2
    assert "cannot make" in capsys.readouterr().err
