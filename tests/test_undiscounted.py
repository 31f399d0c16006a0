"""The total reward until the episode ends."""

import itertools
import math
import os

import brute
import numpy as np
import pandas as pd
import pytest
from brute import holds

import riskmdp as rm

SEEDS = range(int(os.environ.get("RISKMDP_SEEDS", "12")))
OBJECTIVES = [
    rm.Mean(),
    rm.CVaR(0.25),
    rm.Entropic(0.1),
    rm.EVaR(0.5),
    rm.Nested(rm.CVaR(0.8)),
    rm.Nested(rm.EVaR(0.9)),
]


def model(*rows, pays="reward"):
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", pays])
    return rm.MDP.from_table(table, discount=1, terminal=["end"] if "end" in set(table.next_state) else None)


def retry():
    return model(("a", "try", "a", 0.5, 1), ("a", "try", "end", 0.5, 1), pays="cost")


def test_each_try_costs_one():
    """The number of tries is geometric."""
    assert holds(rm.solve(retry(), rm.Mean()), 2)
    assert holds(rm.solve(retry(), rm.CVaR(0.25)), 4)
    assert holds(rm.solve(retry(), rm.Nested(rm.CVaR(0.75))), 3)
    assert holds(rm.solve(retry(), rm.Entropic(0.5)), 2 * math.log(math.exp(0.5) / (2 - math.exp(0.5))))
    atoms = [(-tries, 0.5**tries) for tries in range(1, 1000)]
    assert holds(rm.solve(retry(), rm.EVaR(0.25)), -brute.evar(atoms, 0.25), 1e-7)
    spread = rm.distribution(retry(), {"a": "try"})
    assert spread.mean == pytest.approx(2, abs=spread.error)
    assert spread.outcomes.max() < 100
    policy = rm.solve(retry(), rm.CVaR(0.25)).policy
    assert holds(rm.evaluate(retry(), policy, rm.CVaR(0.5)), 3)
    assert rm.simulate(retry(), policy, episodes=20_000, seed=0).returns.mean() == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("objective", [rm.Nested(rm.CVaR(0.5)), rm.Nested(rm.CVaR(0.1)), rm.Entropic(0.7), rm.CVaR(0)])
def test_risk_can_be_infinite_where_the_mean_is_not(objective):
    with pytest.raises(ValueError, match=r"total cost is infinite.*state 'a'"):
        rm.solve(retry(), objective)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("prize", [1, -1])
@pytest.mark.parametrize("order", [1, -1])
def test_waiting_is_worth_nothing(objective, prize, order):
    mdp = model(*[("a", "wait", "a", 1, 0), ("a", "finish", "end", 1, prize)][::order])
    best = rm.solve(mdp, objective)
    assert holds(best, max(prize, 0))
    assert best.policy.agent().start("a") == ("finish" if prize > 0 else "wait")
    assert holds(rm.evaluate(mdp, best.policy, rm.Mean()), max(prize, 0))
    assert rm.evaluate(mdp, {"a": "wait"}, objective).value == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("objective", OBJECTIVES[:4])
def test_the_agent_walks_through_free_states_to_the_best_exit(objective):
    ring = [(s, "on", t, 0.5, 0) for s, after in ("ab", "bc", "ca") for t in (s, after)]
    rest = [(s, "rest", s, 1, 0) for s in "abc"]
    mdp = model(*rest, *ring, ("a", "leave", "end", 1, 1), ("c", "leave", "d", 1, 5), ("d", "pay", "end", 1, -2))
    best = rm.solve(mdp, objective)
    assert holds(best, 3)
    assert set(rm.simulate(mdp, best.policy, episodes=50, seed=0).returns) == {3}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("reward", "word"), [(1, "is infinite"), (-1, "minus infinity")])
def test_an_endless_loop_is_named(objective, reward, word):
    mdp = model(("a", "go", "b", 1, 3), ("b", "go", "c", 1, 0), ("c", "go", "b", 1, reward))
    with pytest.raises(ValueError, match=f"{word}.*state '[bc]'"):
        rm.solve(mdp, objective)
    with pytest.raises(ValueError, match=r"state '[bc]'"):
        rm.simulate(mdp, "uniform", episodes=2)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_loops_that_can_be_avoided_or_not_reached_do_no_harm(objective):
    trap = [("a", "dare", "trap", 0.01, 9), ("a", "dare", "end", 0.99, 9), ("trap", "stay", "trap", 1, -1)]
    far = [("rich", "stay", "rich", 1, 1), ("up", "go", "down", 1, 1), ("down", "go", "up", 1, -1)]
    assert holds(rm.solve(model(*trap, ("a", "leave", "end", 1, -2), *far), objective), -2)


def test_values_by_state_may_be_infinite():
    mdp = model(("a", "leave", "end", 1, 2), ("a", "fall", "trap", 1, 0), ("trap", "stay", "trap", 1, -1))
    assert rm.solve(mdp, rm.Mean()).values.to_dict() == pytest.approx({"a": 2, "trap": -math.inf, "end": 0})


def test_a_total_that_swings_is_undefined_unless_ending_beats_it():
    swing = [("a", "go", "b", 1, 1), ("b", "go", "a", 1, -1)]
    assert holds(rm.solve(model(*swing, ("b", "leave", "end", 1, 5)), rm.Mean()), 6)
    for rows in (swing, [*swing, ("b", "leave", "end", 1, -5)]):
        with pytest.raises(ValueError, match=r"undefined.*state '[ab]'"):
            rm.solve(model(*rows), rm.Mean())


def test_a_nested_measure_can_hold_the_agent_in_a_free_loop():
    mdp = model(("a", "try", "a", 0.5, 0), ("a", "try", "end", 0.5, 1))
    assert holds(rm.solve(mdp, rm.Nested(rm.CVaR(0.25))), 0)
    assert holds(rm.solve(mdp, rm.CVaR(0.25)), 1)
    assert holds(rm.solve(mdp, rm.Entropic(1000)), 1)
    for objective in (rm.CVaR(0), rm.VaR(0.1), rm.MeanCVaR(0.1, 0.5)):
        with pytest.raises(ValueError, match=f"{type(objective).__name__}.*not supported"):
            rm.solve(mdp, objective)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("measure", [rm.CVaR(0.25), rm.CVaR(0), rm.EVaR(0.3), rm.Entropic(2), rm.Entropic(-1)])
def test_without_cycles_against_every_policy(seed, measure, tolerance):
    toy = brute.toy(seed, 2, (1,))
    twin, unrolled = brute.formula(measure), brute.unrolled(toy)
    best = rm.solve(unrolled.mdp(), measure, tolerance=tolerance)
    assert holds(best, max(measure(*zip(*atoms, strict=True)) for atoms in brute.every_distribution(toy)), 1e-9)
    assert twin(brute.played(unrolled, best.policy, steps=2)) >= best.value - 1e-9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("objective", [*OBJECTIVES, rm.Nested(rm.VaR(0.7)), rm.Nested(rm.Entropic(-0.05))])
def test_episodes_that_end_soon_match_a_long_horizon(seed, objective):
    toy = brute.soon_over(seed, 1, 0.25)
    best = brute.solved_as_with_a_horizon(toy, objective, 80)
    toy.horizon = 80
    assert rm.evaluate(toy.mdp(), best.policy, objective).bounds[1] >= best.value - 1e-8


@pytest.mark.parametrize("seed", range(5 * len(SEEDS)))
def test_the_mean_with_any_loops_against_every_stationary_policy(seed):
    toy = brute.toy(seed, None, (1,), ending=0.2)
    rows, rng = toy.rows[0], np.random.default_rng(seed)
    for actions in rows.values():
        for action, row in actions.items():
            actions[action] = [(s, p, r * (ends or rng.random() < 0.25), ends) for s, p, r, ends in row]

    def worth(actions, discount):
        states, chain = list(rows), np.zeros((len(rows), len(rows) + 1))
        for i, (state, action) in enumerate(zip(states, actions, strict=True)):
            for following, p, reward, ends in rows[state][action]:
                chain[i, [states.index(following), -1]] += p * discount * (not ends), p * reward
        values = np.linalg.solve(np.eye(len(rows)) - chain[:, :-1], chain[:, -1])
        return sum(p * values[states.index(state)] for state, p in toy.start.items())

    near, nearer = (max(worth(each, 1 - leak) for each in itertools.product(*rows.values())) for leak in (1e-9, 1e-10))
    try:
        best = rm.solve(toy.mdp(), rm.Mean())
    except rm.NotFinite as refusal:
        assert math.isnan(refusal.value) or abs(nearer) > 5 * abs(near) or refusal.value < 0 < nearer
        return
    assert best.value == pytest.approx(nearer, rel=1e-4, abs=1e-4) or abs(nearer) > 5 * abs(near)
    assert worth([best.policy[state] for state in rows], 1 - 1e-10) == pytest.approx(best.value, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("leak", [1e-2, 1e-4])
def test_long_episodes_after_a_free_step(leak):
    free = [("a", "go", "end", 1 - leak, 0), ("a", "go", "b", leak, 0)]
    mdp = model(*free, ("b", "go", "b", 1 - leak, -1), ("b", "go", "end", leak, -1))
    assert holds(rm.solve(mdp, rm.Mean()), -1, 1e-9)
    assert leak < 1e-3 or holds(rm.solve(mdp, rm.CVaR(0.1)), -10)


def test_a_cheap_wait_beside_a_huge_prize_is_no_swing():
    assert holds(rm.solve(model(("a", "wait", "a", 1, -0.001), ("a", "take", "end", 1, 1e7)), rm.CVaR(0.1)), 1e7)


@pytest.mark.parametrize("leak", [0.1, 0.3, 1 / 7])
def test_nature_lets_go_of_a_free_loop_that_ends_in_a_loss(leak):
    mdp = model(("a", "go", "a", 1 - leak, 0), ("a", "go", "end", leak, -2))
    assert holds(rm.solve(mdp, rm.Nested(rm.CVaR(0.5))), -2)
