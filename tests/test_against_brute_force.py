"""Seeded random models. RISKMDP_SEEDS sets how many."""

import os
import random

import brute
import numpy as np
import pytest
from brute import holds

import riskmdp as rm

SEEDS = range(int(os.environ.get("RISKMDP_SEEDS", "40")))
TAILS = [0, 0.01, 0.1, 0.25, 1 / 3, 0.5, 0.9, 1]


def tail_for(seed):
    return random.Random(-seed).choice(TAILS)


def of_tail(tail):
    return lambda atoms: brute.cvar(atoms, tail)


@pytest.mark.parametrize("seed", SEEDS)
def test_cvar_matches_the_best_of_all_history_policies(seed):
    model, tail = brute.toy(seed, horizon=2), tail_for(seed)
    truth = max(brute.cvar(atoms, tail) for atoms in brute.every_distribution(model))
    best = rm.solve(model.mdp(), rm.CVaR(tail))
    assert holds(best, truth)
    assert best.value == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_finite_horizon_cvar_is_bounded_and_earned(seed, tolerance):
    model, tail = brute.toy(seed, horizon=3 + seed % 2), tail_for(seed)
    best = rm.solve(model.mdp(), rm.CVaR(tail), tolerance=tolerance)
    assert holds(best, brute.best_cvar(model, tail))
    assert brute.cvar(brute.played(model, best.policy), tail) >= best.value - 1e-11


@pytest.mark.parametrize("seed", SEEDS)
def test_discounted_cvar_is_bounded_and_earned(seed, tolerance):
    model, tail = brute.toy(seed, horizon=None, discounts=(0.3, 0.15, 0), ending=0.4), tail_for(seed)
    best = rm.solve(model.mdp(), rm.CVaR(tail), tolerance=tolerance)
    largest = model.table().reward.abs().max() / (1 - model.discount)
    assert holds(best, brute.best_cvar(model, tail, steps=4), 1e-11 + largest * model.discount**4)
    earned = brute.cvar(brute.played(model, best.policy, steps=9), tail)
    assert holds(best, earned, 1e-11 + largest * model.discount**9)


@pytest.mark.parametrize("seed", SEEDS)
def test_discounted_cvar_without_cycles_is_bounded_and_earned(seed, tolerance):
    """Unrolled steps make a model with no horizon whose optimum is known exactly."""
    model, tail = brute.toy(seed, horizon=4, discounts=(0.95, 0.7)), tail_for(seed)
    unrolled = brute.unrolled(model)
    best = rm.solve(unrolled.mdp(), rm.CVaR(tail), tolerance=tolerance)
    assert holds(best, brute.best_cvar(model, tail))
    assert brute.cvar(brute.played(unrolled, best.policy, steps=4), tail) >= best.value - 1e-11


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("horizon", [None, 4])
def test_nested_is_bounded_and_earned(seed, horizon, tolerance):
    model, tail = brute.toy(seed, horizon, (0.9, 0.5, 0), ending=seed % 2 * 0.2), tail_for(seed)
    best = rm.solve(model.mdp(), rm.Nested(rm.CVaR(tail)), tolerance=tolerance)
    assert holds(best, brute.nested(model, of_tail(tail), horizon or 330))
    if horizon:
        earned = brute.played(model, best.policy, measure=of_tail(tail))
    else:
        earned = brute.nested(model, of_tail(tail), 330, {s: {best.policy[s]: 1} for s in model.rows[0]})
    assert earned >= best.value - 1e-11


@pytest.mark.parametrize("seed", SEEDS)
def test_a_policy_with_a_budget_is_evaluated_under_any_objective(seed, tolerance):
    model, tail = brute.toy(seed, horizon=6), tail_for(seed)
    mdp = model.mdp()
    policy = rm.solve(mdp, rm.CVaR(0.25)).policy
    atoms = brute.played(model, policy)
    for objective, truth in [
        (rm.Mean(), brute.mean(atoms)),
        (rm.CVaR(tail), brute.cvar(atoms, tail)),
        (rm.Nested(rm.CVaR(tail)), brute.played(model, policy, measure=of_tail(tail))),
    ]:
        assert holds(rm.evaluate(mdp, policy, objective, tolerance=tolerance), truth), objective
    assert_close(rm.distribution(mdp, policy, tolerance=tolerance), atoms)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stochastic_policy_counts_its_coin_flips_as_risk(seed, tolerance):
    model, tail = brute.toy(seed, horizon=3), tail_for(seed)
    model.rows = model.rows[:1]
    policy = {
        s: {a: (i + 1) / sum(range(len(acts) + 1)) for i, a in enumerate(acts)} for s, acts in model.rows[0].items()
    }
    merged = {
        s: {"only": [(n, w * p, r, ends) for a, w in policy[s].items() for n, p, r, ends in model.rows[0][s][a]]}
        for s in policy
    }
    (atoms,) = brute.every_distribution(brute.Toy([merged], model.start, model.discount, 3))
    mdp = model.mdp()
    assert holds(rm.evaluate(mdp, policy, rm.CVaR(tail), tolerance=tolerance), brute.cvar(atoms, tail))
    assert holds(rm.evaluate(mdp, policy, rm.Nested(rm.CVaR(tail))), brute.nested(model, of_tail(tail), 3, policy))
    found = rm.distribution(mdp, policy, tolerance=tolerance)
    assert_close(found, atoms)
    assert tolerance or found.error < 1e-9


def assert_close(found, atoms):
    values, chances = np.array(atoms).T
    assert found.probabilities.sum() == pytest.approx(1)
    for threshold in np.linspace(values.min() - 1, values.max() + 1, 50):
        ours = np.maximum(threshold - found.outcomes, 0) @ found.probabilities
        assert abs(ours - np.maximum(threshold - values, 0) @ chances) <= found.error + 1e-11


@pytest.mark.parametrize("seed", SEEDS[:8])
@pytest.mark.parametrize("scale", [1e9, 1e-9])
def test_scaling_the_rewards_scales_the_answer(seed, scale):
    plain, scaled = (brute.toy(seed, None, (0.8,), scale=factor).mdp() for factor in (1, scale))
    for objective, digits in [(rm.CVaR(0.2), 2e-3), (rm.Nested(rm.CVaR(0.2)), 2e-6), (rm.Mean(), 2e-6)]:
        expected = rm.solve(plain, objective).value
        assert rm.solve(scaled, objective).value / scale == pytest.approx(expected, rel=digits, abs=3 * digits)


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_costs_mirror_rewards(seed):
    model = brute.toy(seed, horizon=4)
    table = model.table().assign(cost=lambda frame: -frame.reward).drop(columns="reward")
    mdp = rm.MDP.from_table(table, discount=model.discount, horizon=4, start=model.start)
    best = rm.solve(mdp, rm.CVaR(0.25))
    assert best.value == best.bounds[1]
    assert holds(best, -brute.best_cvar(model, 0.25))
    model.rows = [
        {s: {a: [(n, p, -r, e) for n, p, r, e in row] for a, row in acts.items()} for s, acts in layer.items()}
        for layer in model.rows
    ]
    atoms = brute.played(model, best.policy)
    assert -brute.cvar([(-cost, p) for cost, p in atoms], 0.25) <= best.value + 1e-11
    assert_close(rm.distribution(mdp, best.policy), atoms)


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_simulation_agrees_with_every_history(seed):
    model = brute.toy(seed, horizon=4)
    policy = rm.solve(model.mdp(), rm.CVaR(0.3)).policy
    values, chances = np.array(brute.played(model, policy)).T
    returns = rm.simulate(model.mdp(), policy, episodes=40_000, seed=seed).returns
    for threshold in values[:: 1 + len(values) // 10] + 1e-9:
        assert (returns < threshold).mean() == pytest.approx(chances[values < threshold].sum(), abs=0.012)
