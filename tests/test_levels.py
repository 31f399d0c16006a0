"""Risk levels, distortions and the other agents."""

import itertools
import random

import brute
import brute_levels
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import riskmdp as rm
from riskmdp.planning.levels import distortion, distortion_weights, fixed_cvar, pessimistic

LEVELS = [0, 0.05, 0.1, 0.3, 0.6, 1]
FEW = [0, 0.15, 0.5, 1]
COLUMNS = ["state", "action", "next_state", "probability", "reward"]


def toy(seed):
    return brute.toy(seed, horizon=3) if seed % 2 else brute.toy(seed, None, discounts=(0.6, 0.3, 0))


def first_step(mdp, values):
    return np.array([values[0, state] for state in mdp.states])


@pytest.mark.parametrize("seed", range(16))
def test_the_optimum_is_that_of_the_vertices(seed):
    model = toy(seed)
    mdp, recursion = model.mdp(), brute_levels.Recursion(model, FEW)
    found, values = rm.risk_levels(mdp, FEW), recursion.best()
    assert np.abs(found.values.to_numpy() - first_step(mdp, values)).max() <= found.error + 1e-10
    assert found.start.to_numpy() == approx(recursion.start(values), abs=1e-5)
    for (state, action), row in found.action_values.iterrows():
        assert row.to_numpy() == approx(recursion.backup(values, (0, state), [action]), abs=1e-5)
    assert rm.risk_levels(mdp, policy=found.policy(0.5)).values.to_numpy() == approx(found.values.to_numpy(), abs=1e-4)


@pytest.mark.parametrize("seed", range(24))
def test_a_policy_that_differs_by_level_gets_the_least_vertex(seed):
    model, rng = toy(seed), random.Random(seed)
    model.rows = model.rows[:1]
    mdp, recursion = model.mdp(), brute_levels.Recursion(model, FEW)
    table = pd.DataFrame({y: {s: rng.choice(sorted(model.rows[0][s])) for s in mdp.states} for y in FEW})
    policy = {(place, j): [table[y][place[1]]] for place in brute_levels.places(model) for j, y in enumerate(FEW)}
    found, values = rm.risk_levels(mdp, policy=table), recursion.following(policy)
    assert found.values.to_numpy() == approx(first_step(mdp, values), abs=1e-7)
    assert found.start.to_numpy() == approx(recursion.start(values), abs=1e-7)


@pytest.mark.parametrize("seed", range(1, 21, 2))
def test_the_claim_is_above_the_optimum_and_the_policy_below(seed):
    model = toy(seed)
    found = rm.risk_levels(model.mdp(), FEW)
    for tail in FEW:
        best = brute.best_cvar(model, tail)
        earned = rm.evaluate(found.mdp, found.policy(tail), rm.Nested(rm.CVaR(0)) if tail == 0 else rm.CVaR(tail))
        assert earned.value - 1e-9 <= best <= found.start[tail] + 1e-9
        if tail in (0, 1):
            assert earned.value == approx(found.start[tail], abs=1e-8)


def test_the_counterexample_of_hau_and_others():
    gambles = {"wild": [(0.25, -600), (0.75, 600)], "sure": [(1, 0)], "mild": [(0.5, -100), (0.5, 400)]}
    rows = [("A", action, "end", p, reward) for action, outcomes in gambles.items() for p, reward in outcomes]
    table = pd.DataFrame([*rows, ("B", "sure", "end", 1, 200)], columns=COLUMNS)
    mdp = rm.MDP.from_table(table, horizon=1, start={"A": 0.5, "B": 0.5}, terminal=["end"])
    compared = rm.risk_levels(mdp, np.linspace(0, 1, 41)).compare([0.5]).loc[0.5]
    assert (compared.claimed, compared.optimum) == approx((100, 50), abs=0.2)
    assert compared.earned <= 0.2


@pytest.mark.parametrize("discount", [0.9, 0.999])
def test_the_ends_are_the_worst_case_and_the_mean(discount):
    mdp = rm.worlds.pit(discount=discount)
    found = rm.risk_levels(mdp)
    assert found.values.shape == (27, 21)
    assert (found.values.diff(axis=1).iloc[:, 1:] >= -2 * found.error).all(axis=None)
    for level in (0, 1):
        assert found.values[level].tolist() == approx(rm.solve(mdp, rm.CVaR(level)).values.tolist(), rel=1e-5, abs=1e-3)


@pytest.mark.parametrize("scale", [-1, 1e-9, 1e9])
def test_costs_and_scales(scale):
    table = rm.worlds.line().to_table()
    table = table.assign(reward=table.reward * scale).rename(columns={"reward": "cost" if scale < 0 else "reward"})
    mdp = rm.MDP.from_table(table, discount=0.9, start=5)
    found, plain = rm.risk_levels(mdp, LEVELS), rm.risk_levels(rm.worlds.line(), LEVELS)
    assert (found.values / scale).to_numpy() == approx(plain.values.to_numpy(), abs=1e-4)
    assert found.actions.equals(plain.actions)
    means = [rm.evaluate(each.mdp, each.policy(0.3), rm.Mean()).value for each in (found, plain)]
    assert means[0] / scale == approx(means[1], abs=1e-3)
    assert fixed_cvar(mdp, 0.3).value / scale == approx(fixed_cvar(plain.mdp, 0.3).value, abs=1e-4)
    assert pessimistic(mdp, 0.3).value / scale == approx(pessimistic(plain.mdp, 0.3).value, abs=1e-4)


def test_levels_keep_their_order_and_gain_their_ends():
    mdp = rm.worlds.cliff()
    found = rm.risk_levels(mdp, [0.6, 0.1])
    assert found.values.columns.tolist() == [0.6, 0.1]
    assert found.values.loc[(3, 0), 0.1] == approx(rm.risk_levels(mdp, [0, 0.1, 0.6, 1]).start[0.1])


def test_outcomes_that_share_a_next_state_lead_to_their_own_levels():
    rows = [("a", "go", "b", 0.2, -5), ("a", "go", "b", 0.8, 5), ("b", "go", "b", 0.5, 0), ("b", "go", "b", 0.5, 1)]
    found = rm.risk_levels(rm.MDP.from_table(pd.DataFrame(rows, columns=COLUMNS), horizon=2), [0.1, 0.5])
    assert found.next_levels("a", "go", 0.1).next_level.tolist() == approx([0.5, 0])
    agent = found.policy(0.1).agent(seed=0)
    for reward, level in ((-5, 0.5), (5, 0)):
        agent.start("a"), agent.step(reward, "b")
        assert agent.memory == {"level": level}


@pytest.mark.parametrize(("raising", "lowering"), [(1, 1), (0.25, 1), (0, 0.5), (0, 0)])
def test_the_anxious_agent_moves_its_level_part_of_the_way(raising, lowering):
    found = rm.risk_levels(rm.worlds.line(), LEVELS)
    proposed = found.next_levels(5, "right", 0.3).set_index("next_state").next_level
    agent = found.policy(0.3, raising=raising, lowering=lowering).agent(seed=1)
    for cell, rate in ((4, raising), (6, lowering)):
        held = [(agent.start(5), agent.step(0, cell), agent.memory["level"])[2] for _ in range(400)]
        assert np.mean(held) == approx(0.3 + rate * (proposed[cell] - 0.3), abs=4 * np.std(held) / 20 + 1e-12)


def test_weights_for_one_choice():
    table = distortion_weights(rm.CVaR(0.3), [-9, *range(-4, 4)], [0, 0.05, 0.05, 0.1, 0.15, 0.3, 0.2, 0.1, 0.05])
    assert table.weight.tolist() == approx([0, 10 / 3, 10 / 3, 10 / 3, 20 / 9, 0, 0, 0, 0])
    assert table.distorted @ table.outcome == approx(-13 / 6)


@pytest.mark.parametrize(("seed", "nested"), list(itertools.product(range(12), [True, False])))
def test_values_are_the_rewards_that_the_distorted_visits_collect(seed, nested):
    mdp, policy = toy(seed).mdp(), "uniform" if seed % 3 else None
    if nested:
        objective = rm.Nested(rm.CVaR(0.5))
        distorted, level = distortion(mdp, objective, policy), None
        value = (rm.evaluate(mdp, policy, objective) if policy else rm.solve(mdp, objective)).value
    else:
        found = rm.risk_levels(mdp, FEW, policy)
        distorted, level, value = found.distortion, 0.5, found.start[0.5]
    need, moves = distorted.need(level), distorted.transitions
    by_node = moves.assign(paid=moves.distorted * moves.reward).groupby(need.index.names)[["distorted", "paid"]].sum()
    assert by_node.distorted.to_numpy() == approx(1)
    assert (moves.weight * moves.get("level", 0.5)).max() <= 1 + 1e-9
    assert (need * by_node.paid).sum() == approx(value, abs=1e-4)
    if len(mdp.start) == 1 and nested and not mdp.horizon:
        assert distorted.successor_representation().loc[next(iter(mdp.start))].tolist() == approx(need.tolist())


@pytest.mark.parametrize("seed", range(1, 17, 2))
def test_fixed_cvar_takes_the_curve_that_is_best_at_its_tail(seed):
    model = toy(seed)
    mdp, recursion = model.mdp(), brute_levels.Recursion(model, FEW)
    values = recursion.solve(
        lambda v, place: max(recursion.scores(v, place).values(), key=lambda q: list(q[1:].round(9)))
    )
    found = fixed_cvar(mdp, 0.15, [0.5])
    assert found.values.to_numpy() == approx(first_step(mdp, values)[:, 1])
    assert rm.risk_levels(mdp, FEW, found.policy).start[0.15] == approx(found.value)


def test_fixed_cvar_says_when_its_choices_cycle():
    mdp = rm.worlds.line()
    outlooks = {tail: fixed_cvar(mdp, tail) for tail in np.arange(0.4, 0.8, 0.02)}
    tail, found = next(pair for pair in outlooks.items() if not pair[1].consistent)
    levels = [*rm.risk_levels(mdp).start.index, tail]
    assert rm.risk_levels(mdp, levels, found.policy).start[tail] == approx(found.value, abs=1e-4)


def test_the_navigation_task():
    mdp, tail = rm.worlds.navigation(), 0.18329807
    nested = rm.solve(mdp, rm.Nested(rm.CVaR(tail)))

    def letters(policy):
        return "".join(policy.agent().start(state)[0].upper() for state in mdp.states)

    assert nested.value == approx(-2.1351, abs=1e-4)
    assert letters(nested.policy) == "LRRRLLRRLLLR"
    assert letters(fixed_cvar(mdp, tail).policy) == "RRRRLLRRLLLR"
    assert rm.solve(mdp, rm.CVaR(tail)).value == approx(2.1641, abs=4e-3)


@pytest.mark.parametrize("seed", range(10))
def test_pessimism_blends_the_best_and_worst_actions(seed):
    model, measure = toy(seed), rm.CVaR(0.4) if seed % 3 else rm.Mean()
    recursion = brute_levels.Recursion(model, [None], brute_levels.by_measure(measure))

    def rule(values, place):
        scores = recursion.scores(values, place).values()
        return 0.7 * max(scores) + 0.3 * min(scores)

    mdp, values = model.mdp(), recursion.solve(rule)
    found = pessimistic(mdp, 0.3, measure)
    assert found.value == approx(recursion.start(values)[0], abs=1e-7)
    for state in mdp.states:
        scores = recursion.scores(values, (0, state))
        assert scores[found.policy.agent().start(state)] == approx(max(scores.values()), abs=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: rm.risk_levels(m, [0.1, 5]), "from 0 to 1"),
        (lambda m: rm.risk_levels(m, [0.1, float("nan")]), "from 0 to 1"),
        (lambda m: rm.risk_levels(m, 21), "must be a list"),
        (lambda m: rm.risk_levels(m, []), "empty"),
        (lambda m: rm.risk_levels(m, [0.1, 0.1]), "twice"),
        (lambda m: rm.risk_levels(m, itertools.repeat(0.5)), "at most"),
        (lambda m: rm.risk_levels(m, LEVELS).policy(0.2), "not among the levels"),
        (lambda m: rm.risk_levels(m, LEVELS).policy(0.1, raising=2), "raising"),
        (lambda m: rm.risk_levels(m, LEVELS).next_levels(5, "up", 0.1), "Unknown action"),
        (lambda m: rm.risk_levels(m, LEVELS, {5: "left"}), "gives no action"),
        (lambda m: rm.risk_levels(m, [0.5], rm.risk_levels(m, LEVELS).policy(0.1)), "made for the levels"),
        (lambda m: rm.risk_levels(m, LEVELS, rm.solve(m, rm.CVaR(0.5)).policy), "Use evaluate"),
        (lambda m: rm.risk_levels(rm.worlds.cliff(discount=1), LEVELS), "discount below 1 or a horizon"),
        (lambda m: distortion(m, rm.CVaR(0.1)), "risk_levels"),
        (lambda m: pessimistic(m, 1.5), "pessimism"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(rm.InputError, match=message):
        call(rm.worlds.line())
