"""Models from tables, arrays and functions, and the conventions that they share."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import riskmdp as rm

COLUMNS = ["state", "action", "next_state", "probability", "reward"]
GAMBLE = [("s", "safe", "end", 1, -4), ("s", "bet", "end", 0.1, -20), ("s", "bet", "end", 0.9, 0)]


def model(rows, more=(), **settings):
    return rm.MDP.from_table(pd.DataFrame(rows, columns=[*COLUMNS, *more]), **settings)


def mean(mdp):
    return rm.solve(mdp, rm.Mean()).value


def test_outcomes_that_share_a_next_state_stay_apart():
    mdp = model(GAMBLE, discount=0.9, terminal=["end"])
    assert mean(mdp) == pytest.approx(-2)
    assert rm.evaluate(mdp, {"s": "bet"}, rm.Nested(rm.CVaR(0.25))).value == pytest.approx(-8)


def test_an_outcome_of_probability_zero_does_not_exist():
    mdp = model([("s", "a", "s", 1, 1), ("s", "a", "nowhere", 0, -99)], discount=0.5)
    assert rm.solve(mdp, rm.CVaR(0)).value == pytest.approx(2, abs=1e-5)


def test_costs_are_minimised_and_beside_rewards_are_a_signal():
    table = pd.DataFrame(GAMBLE, columns=COLUMNS).assign(cost=[4, 20, 0])
    best = rm.solve(
        rm.MDP.from_table(table.drop(columns="reward"), horizon=1, terminal="end"), rm.Nested(rm.CVaR(0.25))
    )
    assert (best.value, best.policy.agent().start("s")) == (pytest.approx(4), "safe")
    assert rm.MDP.from_table(table, horizon=1, terminal="end").signals == ["cost"]


def test_a_terminal_state_is_worth_nothing_and_a_terminal_outcome_pays():
    rows = [("a", "go", "b", 1, 1, False), ("b", "go", "a", 1, -10, True)]
    assert mean(model(rows, ["terminal"], discount=0.5)) == pytest.approx(-4)
    assert mean(model(rows, ["terminal"], discount=0.5, terminal=["b"])) == pytest.approx(1)


def test_outcomes_by_step():
    rows = [("s", "a", "s", 1, 10, 2), ("s", "a", "s", 1, 1, 1)]
    assert mean(model(rows, ["step"], horizon=2, discount=0.5)) == pytest.approx(6)
    with pytest.raises(rm.InputError, match="horizon must be 2"):
        model(rows, ["step"], horizon=3)


@pytest.mark.parametrize("chance", [0.33, 0.333, 0.3333, np.float32(1 / 3)])
def test_rounded_probabilities_are_renormalised(chance):
    mdp = model([("s", "a", "s", chance, reward) for reward in (0, 3, 6)], horizon=1)
    assert mean(mdp) == pytest.approx(3, abs=1e-9)


def test_the_start():
    rows = [("b", "x", "b", 1, 1), ("a", "y", "a", 1, 3)]
    assumed = model(rows, horizon=1)
    assert (assumed.start, assumed.start_assumed, assumed.discount) == ({"b": 1}, True, 1)
    assert mean(model(rows, horizon=1, start={"a": 0.25, "b": 0.75})) == pytest.approx(1.5)
    assert assumed.actions("a") == ["y"]


@pytest.mark.parametrize("labels", [[(0, 1), (1, 0)], [1, "1"], [2**60, 2**60 + 1], [1, 2.5], [(0,), "a"]])
def test_labels_come_back_as_given(labels):
    table = pd.DataFrame({"state": pd.Series(labels, dtype=object), "action": 0, "probability": 1, "reward": 1})
    mdp = rm.MDP.from_table(table.assign(next_state=table.state), discount=0.5)
    assert repr(mdp.states) == repr(labels)
    assert rm.MDP.from_table(mdp.to_table(), discount=0.5).fingerprint == mdp.fingerprint


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "Give a discount"),
        ({"discount": 1.1}, "from 0 to 1"),
        ({"discount": float("nan")}, "from 0 to 1"),
        ({"horizon": 2.5}, "whole number"),
        ({"horizon": 10**9}, "at most 1,000,000"),
        ({"horizon": 1, "start": "t"}, "Unknown start state 't'.*'s'"),
        ({"horizon": 1, "start": {"s": 0.5}}, "add up to 0.5"),
        ({"horizon": 1, "terminal": ["fin"]}, "Unknown terminal state 'fin'"),
        ({"horizon": 1, "terminal": ["s", "end"]}, "Every state is terminal"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(rm.InputError, match=cause):
        model(GAMBLE, **{"terminal": "end"} | settings)


def test_bad_tables():
    table = pd.DataFrame(GAMBLE, columns=COLUMNS, index=[10, 11, 12])
    for bad, cause in (
        (table.assign(reward=[0, np.nan, 0]), "reward in row 11"),
        (table.assign(state=["s", None, "s"]), "state in row 11 is empty"),
        (table.assign(state=["s", ["s"], "s"]), "row 11 cannot be a label"),
        (table[:0], "no rows"),
        ("model.csv", "use read"),
    ):
        with pytest.raises(rm.InputError, match=cause):
            rm.MDP.from_table(bad, horizon=1, terminal="end")


def test_a_model_does_not_share_its_table():
    table = pd.DataFrame([(0, 0, 0, 1.0, 1.0)], columns=COLUMNS)
    mdp = rm.MDP.from_table(table, horizon=1)
    table.loc[0, "reward"] = 5
    assert mean(mdp) == pytest.approx(1)


def test_the_fingerprint_follows_the_model_and_not_its_order():
    settings = {"discount": 0.9, "terminal": "end"}
    fingerprint = model(GAMBLE, **settings).fingerprint
    assert fingerprint == model(GAMBLE[::-1], **settings).fingerprint == pickle.loads(pickle.dumps(fingerprint))
    swapped = [GAMBLE[0], ("s", "bet", "end", 0.9, -20), ("s", "bet", "end", 0.1, 0)]
    others = [model(swapped, **settings), model(GAMBLE, horizon=3, **settings), model(GAMBLE, start="end", **settings)]
    assert len({fingerprint, *(other.fingerprint for other in others)}) == 4


@pytest.mark.parametrize("seed", range(3))
def test_every_layout_of_arrays_matches_value_iteration(seed):
    random = np.random.default_rng(seed)
    chances, paid = random.dirichlet(np.ones(4), (4, 3)), random.normal(size=(4, 3, 4))
    by_pair, values = (chances * paid).sum(2), np.zeros(4)
    for _ in range(100):
        values = (by_pair + 0.7 * chances @ values).max(1)
    pairs = dict(zip(("s_indices", "a_indices"), np.divmod(np.arange(12), 3), strict=True))
    matrices = [sparse.csr_matrix(matrix) for matrix in chances.swapaxes(0, 1)]
    for transitions, rewards, more in (
        (chances, by_pair, {}),
        (chances, paid, {}),
        (chances.swapaxes(0, 1), by_pair, {}),
        (chances.swapaxes(0, 1), paid.swapaxes(0, 1), {"layout": "mdptoolbox"}),
        (matrices, [sparse.csr_matrix(matrix) for matrix in paid.swapaxes(0, 1)], {}),
        (sparse.coo_array(chances.reshape(12, 4)), by_pair.ravel(), pairs),
    ):
        mdp = rm.MDP.from_arrays(transitions, rewards, discount=0.7, **more)
        assert rm.solve(mdp, rm.Mean()).values.to_numpy() == pytest.approx(values, abs=1e-4)
    assert mean(rm.MDP.from_arrays(chances, costs=-by_pair, discount=0.7)) == pytest.approx(-values[0], abs=1e-4)


def test_an_infinite_reward_removes_an_action():
    mdp = rm.MDP.from_arrays(np.full((2, 3, 2), 0.5), [[1, -np.inf, 0], [0, 0, 0]], discount=0.5)
    assert mdp.actions(0) == [0, 2]


@pytest.mark.parametrize(
    ("transitions", "rewards", "cause"),
    [
        (np.full((2, 2, 2), 0.5), np.zeros((2, 2)), "fit both layouts"),
        (np.full((3, 4, 2), 0.5), np.zeros(2), "either layout"),
        (np.full((2, 3, 2), 0.5), np.zeros((3, 2)), r"shape \(3, 2\)"),
        (np.full((2, 3, 2), 0.6), np.zeros(2), "state 0, action 0 add up to 1.2"),
        (np.zeros((2, 3, 2)), np.zeros(2), "add up to 0"),
        (np.full((2, 3, 2), 0.5), [0, np.nan], "reward in state 1, action 0"),
        (np.full((6, 2), 0.5), np.zeros(6), "s_indices"),
        ([[0.5, 0.5], [1]], np.zeros(2), "not a usable array"),
        (np.full((2, 3, 2), 0.5), None, "either rewards or costs"),
    ],
)
def test_bad_arrays(transitions, rewards, cause):
    with pytest.raises(rm.InputError, match=cause):
        rm.MDP.from_arrays(transitions, rewards, discount=0.5)


@dataclass(frozen=True)
class Purse:
    coins: int


def ruin(purse, stake):
    return [(0.4, Purse(purse.coins + stake), float(purse.coins + stake == 4)), (0.6, Purse(purse.coins - stake), 0)]


@pytest.mark.parametrize(
    "ending",
    [
        {"actions": lambda purse: [1] if 0 < purse.coins < 4 else []},
        {"actions": [1], "terminal": lambda purse: purse.coins in (0, 4)},
        {"actions": [1], "terminal": (Purse(0), Purse(4))},
    ],
)
def test_a_function_gives_the_gamblers_ruin(ending):
    mdp = rm.MDP.from_function(ruin, start=Purse(2), horizon=200, **ending)
    assert set(mdp.states) == set(map(Purse, range(5)))
    assert mean(mdp) == pytest.approx((1 - 1.5**2) / (1 - 1.5**4))


def test_a_function_with_costs_flags_and_signals():
    def step(state, action):
        yield 0.5, state, 1, {"fuel": 2}
        yield 0.5, "never visited", 1, True
        yield 0, "never met", 1

    mdp = rm.MDP.from_function(step, start=None, actions=["try"], costs=True, discount=0.5)
    assert mdp.states == [None, "never visited"]
    assert (mdp.signal("fuel").tolist(), mean(mdp)) == ([2, 0], pytest.approx(4 / 3))


def test_a_horizon_bounds_an_endless_function():
    def walk(place, action):
        return [(0.5, place + 1, place**2), (0.5, place - 1, place**2)]

    mdp = rm.MDP.from_function(walk, start={0: 0.5, 1: 0.5}, actions=[0], horizon=6)
    assert mean(mdp) == pytest.approx(sum(range(6)) + 3)
    with pytest.raises(rm.TooLarge, match=r"More than 1,000 states.*max_states"):
        rm.MDP.from_function(walk, start=0, actions=[0], discount=0.9, max_states=1000)


@pytest.mark.parametrize(
    ("outcomes", "cause"),
    [
        (None, "state 0 and action 'a'.*gave None"),
        ((1.0, 0, 0.0), "gave the outcome 1.0"),
        ([("next", 1.0, 0)], "gave the outcome"),
        ([(1, 0, 0, 0.3)], "gave the outcome"),
        ([], "no outcome"),
        ([(1, [0], 0)], "not hashable"),
        ([(0.6, 0, 0), (0.6, 0, 1)], "add up to 1.2"),
        ([(1, 0, np.nan)], "reward in state 0, action 'a'"),
    ],
)
def test_bad_functions(outcomes, cause):
    with pytest.raises(rm.InputError, match=cause):
        rm.MDP.from_function(lambda state, action: outcomes, start=0, actions=["a"], discount=0.5)


def test_arrays_start_at_state_0_though_its_first_action_is_removed():
    rewards = np.array([[-np.inf, 1], [1, 1], [1, 1]])
    assert rm.MDP.from_arrays(np.full((2, 3, 3), 1 / 3), rewards, discount=0.5).start == {0: 1}


def test_a_model_that_cannot_fit_is_refused():
    steps = np.arange(10**6)
    chain = {"step": steps, "state": steps, "action": 0, "next_state": steps + 1, "probability": 1, "reward": 1}
    with pytest.raises(rm.TooLarge):
        rm.MDP.from_table(chain, horizon=10**6)
    with pytest.raises(rm.TooLarge):
        rm.MDP.from_arrays([[1]], [1], s_indices=[0], a_indices=[2**40], discount=0.9)
