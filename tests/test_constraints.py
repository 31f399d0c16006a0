"""Constrained planning against published optima and independent linear programs."""

import itertools

import numpy as np
import occupancy
import pandas as pd
import pytest

import riskmdp as rm
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained import augmented, checking, planner, quick
from riskmdp.planning.constrained.resolution import Fineness, Resolution
from riskmdp.policies.binding import Binding

HORIZON = 3


def best(mdp, *constraints, objective=None, **options):
    return rm.solve(mdp, objective or rm.Mean(), subject_to=list(constraints), **options)


def on_utility(measure, limit):
    return rm.AtLeast(measure, limit, of="utility")


def assert_is_borne_out(mdp, result):
    """By the true totals, whatever the policy remembers."""
    truth = quick.score(mdp, result.policy, result.constraints)
    for constraint, claimed, atoms in zip(result.constraints, result.levels, truth.atoms, strict=True):
        assert constraint.sign * (claimed - constraint.limit) >= 0
        assert constraint.sign * (occupancy.level(constraint, *atoms) - claimed) >= -1e-9
    if result.objective == rm.Mean():
        assert truth.value == pytest.approx(result.value, abs=1e-9)


@pytest.mark.parametrize(
    ("measure", "limit", "optimum"),
    [
        (rm.Entropic(1e-4), 2.2, 2.79533),
        (rm.Entropic(0.01), 2.2, 2.78989),
        (rm.Entropic(1e-4), 2.6, 2.18937),
        (rm.Entropic(0.01), 2.6, 2.18575),
        (rm.Entropic(1), 2.2, 2.27656),
        (rm.CVaR(0.2), 1.8, 2.11890),
        (rm.OCE(lambda x: min(5 * x, 0)), 1.8, 2.11890),
        (rm.OCE(lambda x: 1 - np.exp(-x)), 2.2, 2.27656),
        (rm.Entropic(1), 0, 3.19906),
    ],
)
def test_optima_of_the_five_by_five_world(measure, limit, optimum):
    mdp = rm.worlds.slides()
    result = best(mdp, on_utility(measure, limit))
    assert result.bounds == pytest.approx((optimum, optimum), abs=1e-5)
    assert result.levels[0] == pytest.approx(limit, abs=1e-6) or result.shadow_prices == (0,)
    assert rm.evaluate(mdp, result.policy, rm.Mean()).value == pytest.approx(result.value)


@pytest.mark.parametrize(
    "constraint",
    [on_utility(rm.Entropic(1e-4), 2.2), on_utility(rm.CVaR(0.2), 1.85), rm.AtMost(rm.Entropic(2), 1.7, "utility")],
)
def test_shadow_price_is_the_slope_of_the_optimum(constraint):
    eased = type(constraint)(constraint.measure, constraint.limit - 1e-4 * constraint.sign, constraint.of)
    here, there = (best(rm.worlds.slides(), each) for each in (constraint, eased))
    assert here.shadow_prices[0] == pytest.approx((there.value - here.value) / 1e-4, rel=2e-3)
    assert here.shadow_prices[0] > 0


def test_shadow_price_of_a_chance_is_per_unit_of_tail():
    here, there = (best(rm.worlds.slides(), on_utility(rm.VaR(tail), 2)) for tail in (0.2, 0.2001))
    assert here.shadow_prices[0] == pytest.approx((there.value - here.value) / 1e-4, rel=1e-3)


def random_problem(seed, most_constraints=3, on_lattice=None):
    """Rewards or costs, a random start or not, outcomes that may differ by step, and limits that often bind."""
    random = np.random.default_rng([seed, 1])
    on_lattice = random.random() < 0.5 if on_lattice is None else on_lattice
    table = occupancy.random_table(seed, on_lattice=on_lattice, steps=HORIZON if random.random() < 0.3 else None)
    table = table.rename(columns={"reward": "cost"}) if random.random() < 0.3 else table
    start, discount = {0: 1.0} if random.random() < 0.6 else {0: 0.7, 1: 0.3}, random.choice([1, 0.8])
    mdp = rm.MDP.from_table(table, horizon=HORIZON, discount=discount, start=start)
    free, constraints = rm.solve(mdp, rm.Mean()).policy, []
    for position in range(random.integers(most_constraints) + 1):
        measures = [rm.Mean(), rm.Entropic(random.choice([1e-9, 0.3, 2, -1])), rm.VaR(0.3)]
        measures += [rm.CVaR(0.3), rm.CVaR(0.1), rm.MeanCVaR(0.2, 0.5)] * (position == 0)
        measure, kind = random.choice(measures), random.choice([rm.AtLeast, rm.AtMost])
        signal = random.choice([None, "utility", "wear"])
        level = quick.score(mdp, free, [kind(measure, 0, signal)]).levels[0]
        constraints.append(kind(measure, level + kind.sign * random.uniform(-0.1, 0.4), signal))
    return mdp, occupancy.Tree(table, start, HORIZON, discount), constraints


@pytest.mark.parametrize("seed", range(50))
def test_random_models_agree_with_the_program_over_histories(seed):
    mdp, tree, constraints = random_problem(seed)
    if (optimum := tree.optimum(constraints)) is None:
        with pytest.raises(rm.Infeasible):
            best(mdp, *constraints)
        return
    result = best(mdp, *constraints)
    assert result.bounds == pytest.approx((optimum, optimum), abs=1e-6)
    assert_is_borne_out(mdp, result)


@pytest.mark.parametrize("seed", range(25))
def test_rounded_totals_still_give_true_bounds_and_levels(seed, monkeypatch):
    monkeypatch.setattr(Resolution, "listed", lambda _: None)
    mdp, tree, constraints = random_problem(seed, 1 + (seed % 5 == 0), on_lattice=False)
    if (optimum := tree.optimum(constraints)) is not None:
        result = best(mdp, *constraints, tolerance=0.02)
        assert result.bounds[0] - 1e-7 <= optimum <= result.bounds[1] + 1e-7 <= result.bounds[0] + 0.0201
        assert_is_borne_out(mdp, result)
    else:
        with pytest.raises(rm.Infeasible):
            best(mdp, *constraints, tolerance=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_two_thresholds_at_once(seed):
    table = occupancy.random_table(seed, ends=False)
    mdp, tree = rm.MDP.from_table(table, horizon=2, start=0), occupancy.Tree(table, {0: 1.0}, 2)
    kinds = [rm.AtLeast(rm.CVaR(0.4), 0, "utility"), rm.AtMost(rm.CVaR(0.3), 0, "wear")]
    levels = quick.score(mdp, rm.evaluate(mdp, "uniform", rm.Mean()).policy, kinds).levels
    constraints = [type(kind)(kind.measure, level, kind.of) for kind, level in zip(kinds, levels, strict=True)]
    result = best(mdp, *constraints)
    assert result.value == pytest.approx(tree.optimum(constraints), abs=1e-6)
    assert_is_borne_out(mdp, result)


@pytest.mark.parametrize("objective", [rm.CVaR(0.3), rm.Entropic(1), rm.Entropic(-1), rm.MeanCVaR(0.2, 0.5)])
@pytest.mark.parametrize("seed", range(2))
def test_other_objectives(objective, seed):
    table = occupancy.random_table(seed)
    mdp = rm.MDP.from_table(table, horizon=HORIZON, start=0)
    constraint = on_utility(rm.Mean(), rm.evaluate(mdp, "uniform", rm.Mean(), of="utility").value)
    optimum = occupancy.Tree(table, {0: 1.0}, HORIZON).optimum([constraint], objective)
    assert best(mdp, constraint, objective=objective).bounds == pytest.approx((optimum, optimum), abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_sparing_decided_totals_changes_nothing(seed, monkeypatch):
    table = occupancy.random_table(seed, states=5)
    table["wear"] = (table.wear > 0.5) - 0.5 * (table.wear < -1) * (seed % 2)
    mdp = rm.MDP.from_table(table, horizon=12, start=0)
    measure = [rm.CVaR(0.2), rm.VaR(0.2), rm.MeanCVaR(0.2, 0.5)][seed % 3]
    uniform = rm.evaluate(mdp, "uniform", rm.Mean()).policy
    constraint = rm.AtMost(measure, quick.score(mdp, uniform, [rm.AtMost(measure, 0, "wear")]).levels[0], "wear")
    plain = best(mdp, constraint)
    monkeypatch.setattr(augmented, "_WORK_WORTH_SPARING", 0)
    assert best(mdp, constraint).bounds == pytest.approx(plain.bounds, abs=1e-6)


def luck_then_choice():
    """Luck gives a utility of 0 or 2. Then greed pays 1 for a utility of 0, and care pays 0 for a utility of 2."""
    rows = [
        ("luck", "wait", "choice", 0.5, 0, 0),
        ("luck", "wait", "choice", 0.5, 0, 2),
        ("choice", "greed", "choice", 1, 1, 0),
        ("choice", "care", "choice", 1, 0, 2),
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward", "utility"])
    return rm.MDP.from_table(table, horizon=2)


def test_every_markov_policy_does_worse():
    measure, limit = rm.Entropic(1), 2.0
    # A Markov policy, randomised or not, is its chance of greed; that is also its reward.
    allowed = [g for g in np.linspace(0, 1, 1001) if measure([0, 2, 4], [g / 2, 1 / 2, (1 - g) / 2]) >= limit]
    result = best(luck_then_choice(), on_utility(measure, limit))
    assert max(allowed) < 0.12
    assert result.value == pytest.approx(0.5)
    agent = result.policy.agent(seed=0)
    for utility, action in ((0, "care"), (2, "greed")):
        agent.start("luck")
        assert agent.step(0, "choice", utility=utility) == action
        assert agent.memory["utility_so_far"] == utility


@pytest.mark.parametrize("seed", range(6))
def test_discounted_means_agree_with_the_occupancy_program(seed):
    table, start = occupancy.random_table(seed, states=8, on_lattice=False), {0: 0.5, 3: 0.5}
    mdp = rm.MDP.from_table(table, discount=0.95, start=start)
    uniform = {name: rm.evaluate(mdp, "uniform", rm.Mean(), of=name).value for name in ("utility", "wear")}
    constraints = [on_utility(rm.Mean(), uniform["utility"]), rm.AtMost(rm.Mean(), uniform["wear"], "wear")]
    constraints = constraints[: 1 + seed % 2]
    optimum, prices = occupancy.discounted_optimum(table, start, 0.95, constraints)
    result = best(mdp, *constraints)
    assert result.bounds == pytest.approx((optimum, optimum), rel=1e-6)
    assert result.shadow_prices == pytest.approx(prices, abs=1e-4)
    for constraint, level in zip(constraints, result.levels, strict=True):
        assert rm.evaluate(mdp, result.policy, rm.Mean(), of=constraint.of).value == pytest.approx(level, rel=1e-5)


@pytest.mark.parametrize("measure", [rm.Entropic(2), rm.Entropic(-1), rm.CVaR(0.3), rm.MeanCVaR(0.3, 0.5), rm.VaR(0.3)])
def test_discounted_risk_agrees_with_a_long_horizon(measure):
    """With a discount of 0.3, all that follows step 9 is below 1e-4."""
    table = occupancy.random_table(4, on_lattice=False)
    endless, long = (rm.MDP.from_table(table, discount=0.3, start=0, horizon=horizon) for horizon in (None, 9))
    free = quick.score(long, rm.solve(long, rm.Mean()).policy, [on_utility(measure, 0)]).levels[0]
    constraint = on_utility(measure, free + 0.05)
    result, reference = best(endless, constraint), best(long, constraint)
    assert result.shadow_prices[0] > 0
    assert result.bounds[0] - 3e-4 <= reference.bounds[1]
    assert reference.bounds[0] <= result.bounds[1] + 3e-4
    truth = quick.score(long, result.policy, [constraint])
    assert truth.levels[0] >= constraint.limit - 2e-4
    assert truth.value == pytest.approx(result.value, abs=2e-4)


@pytest.mark.parametrize("constraint", [rm.AtLeast(rm.CVaR(0.1), 4.5), rm.AtLeast(rm.Entropic(0.5), 4)])
def test_simulated_episodes_bear_out_a_discounted_plan(constraint):
    mdp = rm.worlds.line()
    result = best(mdp, constraint)
    returns = rm.simulate(mdp, result.policy, 20_000, seed=0).returns
    assert result.bounds[1] - result.bounds[0] <= 1e-3 * result.value
    assert returns.mean() == pytest.approx(result.value, abs=4 * returns.std() / len(returns) ** 0.5)
    assert (
        constraint.measure(returns)
        > constraint.limit - 0.3
        > constraint.measure(rm.simulate(mdp, rm.solve(mdp, rm.Mean()).policy, 20_000, seed=0).returns)
    )


@pytest.mark.parametrize("seed", range(4))
def test_checking_a_rounded_policy_encloses_the_truth(seed, monkeypatch):
    monkeypatch.setattr(Resolution, "listed", lambda _: None)
    mdp = rm.MDP.from_table(occupancy.random_table(seed, on_lattice=False), horizon=5, discount=0.9, start=0)
    policy = best(mdp, on_utility(rm.Entropic(1), -9)).policy
    outcomes, chances = quick.score(mdp, policy, [rm.AtLeast(rm.Mean(), 0)]).atoms[0]
    binding, wanted = Binding(mdp, policy), Tolerance(0.01, 0, 0)
    assert checking.serves(binding)
    low, high = checking.cvar(binding, 0.2, wanted)
    assert high - 0.01 <= low <= rm.CVaR(0.2)(outcomes, chances) + 1e-10 <= high + 2e-10
    *atoms, error = checking.atoms(binding, wanted)
    assert abs(rm.CVaR(0.5)(*atoms) - rm.CVaR(0.5)(outcomes, chances)) <= error / 0.5 + 1e-10 <= 0.0201


def test_evaluate_confirms_a_discounted_cvar():
    mdp = rm.worlds.line(discount=0.7)
    limit = 0.9 * rm.solve(mdp, rm.CVaR(0.1)).value
    result = best(mdp, rm.AtLeast(rm.CVaR(0.1), limit))
    assert result.shadow_prices[0] > 0
    assert limit <= rm.evaluate(mdp, result.policy, rm.CVaR(0.1)).bounds[1] < limit + 0.01


def test_a_limit_of_never_holds_for_ever():
    rows = [(0, "safe", 0, 1, 1, 0), (0, "bold", 0, 1 - 1e-9, 5, 0), (0, "bold", 0, 1e-9, 5, 1)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward", "cost"])
    for settings, measure in itertools.product(
        ({"discount": 0.5}, {"horizon": 2}), (rm.Mean(), rm.CVaR(0), rm.CVaR(0.1), rm.VaR(0), rm.Entropic(1))
    ):
        mdp = rm.MDP.from_table(table, **settings)
        result = best(mdp, rm.AtMost(measure, 0, "cost"))
        assert result.value == pytest.approx(2, rel=1e-3), (settings, measure)
        assert set(rm.simulate(mdp, result.policy, 50, seed=0).returns.round(3)) == {2}


@pytest.mark.parametrize("measure", [rm.CVaR(0.1), rm.CVaR(0), rm.Entropic(1)])
def test_a_limit_that_only_the_safest_policy_meets(measure):
    rows = [(0, "safe", 0, 1, 1), (0, "bold", 0, 0.5, -9), (0, "bold", 0, 0.5, 11.5)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])
    result = best(rm.MDP.from_table(table, discount=0.6), rm.AtLeast(measure, 2.5), tolerance=1)
    assert 2.5 - 1e-9 <= result.value < 2.52
    assert result.levels[0] >= 2.5


@pytest.mark.parametrize("scale", [1e-9, 1e9, np.pi])
@pytest.mark.parametrize("make", [lambda s: rm.Entropic(1 / s), lambda _: rm.CVaR(0.2), lambda _: rm.VaR(0.2)])
def test_units_change_nothing(scale, make):
    plain, table = rm.worlds.slides(), rm.worlds.slides().to_table()
    scaled = rm.MDP.from_table(table.assign(reward=table.reward / scale, utility=table.utility * scale), horizon=9)
    value = best(plain, on_utility(make(1), 2.0)).value
    assert best(scaled, on_utility(make(scale), 2.0 * scale)).value * scale == pytest.approx(value, rel=1e-6)


def test_extreme_aversions():
    mdp = rm.worlds.slides()
    neutral = best(mdp, on_utility(rm.Mean(), 2.2)).value
    assert best(mdp, on_utility(rm.Entropic(1e-12), 2.2)).value == pytest.approx(neutral, abs=1e-7)
    assert best(mdp, on_utility(rm.Entropic(-1e-12), 2.2)).value == pytest.approx(neutral, abs=1e-7)
    for constraint in (on_utility(rm.Entropic(1e3), 0.705), rm.AtMost(rm.Entropic(-1e3), 0.702, "utility")):
        result = best(mdp, constraint)
        assert result.value < 3.199
        assert_is_borne_out(mdp, result)


def test_a_far_limit_is_not_lost_in_a_bounded_payoff():
    with pytest.raises(rm.Infeasible):
        best(rm.worlds.slides(), on_utility(rm.Entropic(-1e3), 1e12))


def test_a_trace_of_luck_meets_a_very_risk_seeking_limit():
    mdp = rm.MDP.from_table(occupancy.random_table(3, states=4, on_lattice=False), horizon=1, start=0)
    result = best(mdp, on_utility(rm.Entropic(-1e3), 0.9 * mdp.to_table().query("state == 0").utility.max()))
    assert result.value == pytest.approx(rm.solve(mdp, rm.Mean()).value, abs=1e-6)
    assert_is_borne_out(mdp, result)


def test_a_floor_equal_to_a_ceiling():
    result = best(rm.worlds.slides(), on_utility(rm.Mean(), 2.2), rm.AtMost(rm.Mean(), 2.2, "utility"))
    assert result.value == pytest.approx(2.795381, abs=1e-6)


def test_two_chances_that_leave_no_room():
    """Only an even mixture meets both, and a quantile forgives no rounding."""
    rows = [(0, "a", 0, 1, 1, 1, 0), (0, "b", 0, 1, 0, 0, 1)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward", "utility", "wear"])
    mdp = rm.MDP.from_table(table, horizon=1)
    for tail in (0.5, 0.3):
        result = best(mdp, on_utility(rm.VaR(tail), 1), rm.AtLeast(rm.VaR(1 - tail), 1, "wear"))
        assert result.value == pytest.approx(1 - tail)
        assert_is_borne_out(mdp, result)


@pytest.mark.parametrize("measure", [rm.CVaR(0.2), rm.MeanCVaR(0.2, 0.5), rm.VaR(0.2)])
def test_totals_held_at_a_brink_lose_nothing(measure, monkeypatch, tmp_path):
    mdp = rm.MDP.from_table(occupancy.random_table(4, on_lattice=False), horizon=7, discount=0.6, start=0)
    free = quick.score(mdp, rm.solve(mdp, rm.Mean()).policy, [on_utility(measure, 0)]).levels[0]
    exact = best(mdp, constraint := on_utility(measure, free + 0.2))
    monkeypatch.setattr(Resolution, "listed", lambda _: None)
    rm.save(best(mdp, constraint, tolerance=1e-3), tmp_path / "plan")
    result = rm.load(tmp_path / "plan")
    assert result.policy.memory.windows is not None
    assert result.bounds[0] - 1e-7 <= exact.value <= result.bounds[1] + 1e-7
    assert_is_borne_out(mdp, result)
    truth = quick.score(mdp, result.policy, [rm.AtLeast(rm.Mean(), 0)]).atoms[0]
    low, high = checking.bounds(Binding(mdp, result.policy), rm.VaR(0.37), Tolerance(0.01, 0, 0))
    assert high - 0.01 <= low <= rm.VaR(0.37)(*truth) <= high


def test_shadow_price_on_a_grid_is_the_slope_of_the_optimum():
    mdp = rm.MDP.from_table(occupancy.random_table(1, states=10, on_lattice=False, ends=False), horizon=12, start=0)
    free = rm.evaluate(mdp, rm.solve(mdp, rm.Mean()).policy, rm.CVaR(0.1), of="utility").value
    here, eased, tighter = (best(mdp, on_utility(rm.CVaR(0.1), free + more)) for more in (2, 1.9, 2.1))
    assert here.shadow_prices[0] == pytest.approx((eased.value - tighter.value) / 0.2, rel=0.15)


def test_a_rough_first_grid_does_not_loosen_the_search_on_the_lattice(monkeypatch):
    table = occupancy.random_table(1, states=4, ends=False)
    mdp = rm.MDP.from_table(table.assign(wear=1.0 * (table.wear > 0.5)), horizon=40, start=0)
    free = rm.evaluate(mdp, rm.solve(mdp, rm.Mean()).policy, rm.Mean(), of="wear").value
    exact = best(mdp, constraint := rm.AtMost(rm.VaR(0.1), round(free), "wear"))
    monkeypatch.setattr(planner, "_SPARE_WORK", 0)
    monkeypatch.setattr(Fineness, "first", lambda _: Fineness((8,), 1e-3))
    assert best(mdp, constraint).bounds == pytest.approx(exact.bounds, rel=1e-3)
