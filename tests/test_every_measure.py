"""Every measure against brute force, on seeded random outcomes and models. RISKMDP_SEEDS sets how many."""

import math
import os
import random
from dataclasses import dataclass

import brute
import numpy as np
import pytest
from brute import holds

import riskmdp as rm

SEEDS = range(int(os.environ.get("RISKMDP_SEEDS", "10")))
KINDS = ["CVaR", "VaR", "EVaR", "MeanCVaR", "Entropic", "OCE"]
UTILITIES = [rm.OCE(lambda x: min(3 * x, x / 2)), rm.OCE(lambda x: x - x * x / 8 if x < 4 else 2.0)]


def measure_for(kind, seed):
    rng = random.Random(f"{kind}{seed}")
    tail = rng.choice([0.01, 0.1, 0.25, 1 / 3, 0.5, 0.9])
    if kind == "OCE":
        return rng.choice(UTILITIES)
    if kind == "Entropic":
        return rm.Entropic(rng.choice([1e-12, 0.3, 2, 1e3, -1e-12, -0.5, -1e3]))
    return rm.MeanCVaR(tail, rng.choice([0.1, 0.5, 0.9])) if kind == "MeanCVaR" else getattr(rm, kind)(tail)


def atoms_for(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 5, 30])
    values = rng.integers(-3, 4, size).astype(float) if seed % 2 else rng.normal(0, 3, size)
    return values, np.full(size, 1 / size) if seed % 3 else rng.dirichlet(np.full(size, 0.5))


every = pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind in KINDS for seed in SEEDS])


@every
def test_plain_outcomes_and_the_axioms(kind, seed):
    measure, (values, chances) = measure_for(kind, seed), atoms_for(seed)
    value, other = measure(values, chances), np.random.default_rng(seed).random(len(values))
    assert value == pytest.approx(brute.formula(measure)(list(zip(values, chances, strict=True))), abs=1e-9)
    assert measure(values + 7, chances) == pytest.approx(value + 7, abs=1e-9)
    assert measure(values + other, chances) >= value - 1e-9
    assert measure(values[::-1], chances[::-1]) == pytest.approx(value, abs=1e-9)
    if kind not in ("Entropic", "OCE"):
        assert measure(1e12 * values, chances) == pytest.approx(1e12 * value, abs=1e3)
    if measure.averse:
        mixed = measure((values + other) / 2, chances)
        assert (value + measure(other, chances)) / 2 - 1e-9 <= mixed <= (values + other) @ chances / 2 + 1e-9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("tail", [0, 0.05, 0.5, 0.999])
def test_the_order_of_the_tail_measures(seed, tail):
    values, chances = atoms_for(seed)
    evar, cvar, var = (kind(tail)(values, chances) for kind in (rm.EVaR, rm.CVaR, rm.VaR))
    assert np.all(np.diff([values.min(), evar, cvar, min(var, values @ chances)]) >= -1e-12)


@every
@pytest.mark.parametrize("has_horizon", [True, False])
def test_the_whole_return_is_bounded_and_earned(kind, seed, has_horizon, tolerance):
    measure, model = measure_for(kind, seed), brute.toy(seed, 2, (1, 0.9, 0.5, 0) if has_horizon else (0.8, 0.4))
    twin, played = brute.formula(measure), model if has_horizon else brute.unrolled(model)
    candidates = sorted(brute.every_distribution(model), key=lambda atoms: measure(*zip(*atoms, strict=True)))
    best = rm.solve(played.mdp(), measure, tolerance=tolerance)
    assert holds(best, max(map(twin, candidates[-3:])), 1e-9)
    earned = twin(brute.played(played, best.policy, steps=2))
    assert earned >= best.value - 1e-9
    assert holds(rm.evaluate(played.mdp(), best.policy, measure, tolerance=tolerance), earned, 1e-9)


@every
def test_a_discounted_return_with_cycles(kind, seed):
    measure, model = measure_for(kind, seed), brute.toy(seed, None, (0.3, 0.15), ending=0.4)
    best = rm.solve(model.mdp(), measure)
    rest = 1e-9 + model.table().reward.abs().max() / (1 - model.discount) * model.discount**7
    atoms = brute.played(model, best.policy, steps=7)
    assert holds(best, measure(*zip(*atoms, strict=True)), rest)
    model.horizon = 7
    low, high = rm.solve(model.mdp(), measure).bounds
    assert low - rest <= best.bounds[1]
    assert best.bounds[0] <= high + rest


@every
@pytest.mark.parametrize("horizon", [None, 3])
def test_nested(kind, seed, horizon):
    measure, model = measure_for(kind, seed), brute.toy(seed, horizon, (0.4, 0.1))
    best = rm.solve(model.mdp(), rm.Nested(measure))
    assert holds(best, brute.nested(model, brute.formula(measure), horizon or 27), 1e-8)


@every
def test_a_policy_with_a_budget_under_another_measure(kind, seed, tolerance):
    measure, model = measure_for(kind, seed), brute.toy(seed, horizon=6)
    policy = rm.solve(model.mdp(), rm.VaR(0.3) if seed % 2 else rm.CVaR(0.25)).policy
    truth = measure(*zip(*brute.played(model, policy), strict=True))
    assert holds(rm.evaluate(model.mdp(), policy, measure, tolerance=tolerance), truth, 1e-9)


@pytest.mark.parametrize("aversion", [1e-12, 1e3, -1e3])
@pytest.mark.parametrize("horizon", [None, 2])
def test_huge_rewards_do_not_overflow(aversion, horizon):
    model = brute.toy(5, 2, (0.9,), scale=1e12)
    truth = max(brute.entropic(atoms, aversion) for atoms in brute.every_distribution(model))
    mdp = (model if horizon else brute.unrolled(model)).mdp()
    assert holds(rm.solve(mdp, rm.Entropic(aversion)), truth, 1e-3)
    for measure in (rm.EVaR(0.3), rm.VaR(0.3), rm.MeanCVaR(0.3, 0.5)):
        assert holds(rm.solve(mdp, measure), max(map(brute.formula(measure), brute.every_distribution(model))), 1e-2)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "measure", [rm.Entropic(0.3), rm.Entropic(-0.2), rm.EVaR(0.6), rm.VaR(0.3), rm.OCE(lambda x: min(3 * x, x / 2))]
)
def test_short_episodes_with_a_discount_near_1(seed, measure):
    """They are cut short long before the discount has faded. A horizon of 60 changes nothing that shows."""
    brute.solved_as_with_a_horizon(brute.soon_over(seed, 0.9999, 0.1), measure, 60)


def test_an_error_in_a_formula_of_ones_own_comes_through():
    @dataclass(frozen=True)
    class Fussy(rm.Measure):
        @staticmethod
        def formula(values, probabilities, parameters, weights):
            if np.abs(values).max() > 1e12:
                raise OverflowError("too large")
            weights[:] = probabilities
            return (values * probabilities).sum()

    with pytest.raises(OverflowError, match="too large"):
        rm.solve(brute.toy(1, None, (0.9,), scale=1e14).mdp(), rm.Nested(Fussy()))


def test_closed_forms():
    assert [-rm.EVaR(tail)([0, -1]) for tail in (0.2, 0.5, 0.75, 1)] == pytest.approx([1, 1, 0.859723, 0.5], abs=1e-6)
    assert -rm.Entropic(1)([-1000, -1001]) == pytest.approx(1000.620115, abs=1e-6)
    assert [-rm.CVaR(tail)(-np.arange(1, 11)) for tail in (0.05, 0.25)] == pytest.approx([10, 9.2])
    assert [rm.VaR(0.3)(np.arange(size)) for size in (10, 1000, 100_000)] == [3, 300, 30_000]
    assert rm.VaR(0.3)([1, 2, 3], [0.1, 0.2, 0.7]) == 3
    assert rm.OCE(lambda x: -math.expm1(-x))([-1000, -1001]) == pytest.approx(-1000.620115, abs=1e-6)


def test_a_utility_that_numba_cannot_compile_still_works():
    slopes = {"loss": 4, "gain": 0}
    measure = rm.OCE(lambda x: x * slopes["loss" if x < 0 else "gain"])
    assert measure([1, 2, 3, 4, 5]) == pytest.approx(rm.CVaR(0.25)([1, 2, 3, 4, 5]))


@pytest.mark.parametrize(
    ("utility", "fault"),
    [
        (lambda x: x + 1, "0 at 0"),
        (lambda x: max(x, 0), "concave"),
        (lambda x: x / 2, "slopes"),
        (math.sqrt, "fails at"),
    ],
)
def test_a_wrong_utility_is_refused(utility, fault):
    with pytest.raises(ValueError, match=fault):
        rm.OCE(utility)
