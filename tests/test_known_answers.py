"""Published values, and small cases with closed forms."""

from dataclasses import dataclass

import brute
import numpy as np
import pandas as pd
import pytest
from brute import holds
from scipy import sparse

import riskmdp as rm

TAILS = [0, 0.05, 0.1, 0.3, 0.6, 1]
NESTED = {
    "line": [-5.1030, -4.2928, -1.6672, 3.9556, 5.6811, 7.2154],
    "cliff": [-0.8100, -0.7347, -0.4989, 0.5706, 0.9810, 1.1399],
    "pit": [-10.6288, -7.1992, -1.9422, 2.9558, 4.4508, 5.0440],
}
WHOLE = {
    "line": ([-5.1030, 4.4183, 4.7795, 5.4237, 5.9051, 7.2154], 0.00025),
    "cliff": ([-0.8100, 0.4953, 0.6400, 0.8622, 1.0130, 1.1399], 0.00055),
}


def model(*rows, pays="reward", **settings):
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", pays])
    return rm.MDP.from_table(table, terminal=["end"] if "end" in set(table.next_state) else None, **settings)


@pytest.mark.parametrize("world", NESTED)
def test_nested_values_of_gagne_and_dayans_worlds(world):
    mdp = getattr(rm.worlds, world)()
    assert [rm.solve(mdp, rm.Nested(rm.CVaR(t))).value for t in TAILS] == pytest.approx(NESTED[world], abs=6e-5)


@pytest.mark.parametrize("world", WHOLE)
def test_true_cvar_of_their_worlds(world):
    mdp, (known, error) = getattr(rm.worlds, world)(), WHOLE[world]
    for tail, value in zip(TAILS, known, strict=True):
        assert holds(rm.solve(mdp, rm.CVaR(tail)), value, error)
        assert rm.solve(mdp, rm.CVaR(tail), tolerance=1e-3).value == pytest.approx(value, abs=error + 1e-3)


def test_the_uniform_policy_on_the_line():
    values = [rm.evaluate(rm.worlds.line(), "uniform", rm.Nested(rm.CVaR(tail))).value for tail in TAILS]
    assert values == pytest.approx([-5.103, -5.103, -5.103, -5.103, -2.855, 0.251], abs=1.5e-3)


def test_the_navigation_task():
    mdp, measure = rm.worlds.navigation(), rm.CVaR(0.18329807)
    assert holds(rm.solve(mdp, rm.Nested(measure)), -2.1351, 6e-5)
    assert holds(rm.solve(mdp, measure), 2.1641, 6e-5)


def test_haus_example_where_the_recursion_over_levels_claims_100():
    bold = [("A", "bold", "end", 0.25, -600), ("A", "bold", "end", 0.75, 600)]
    middle = [("A", "middle", "end", 0.5, -100), ("A", "middle", "end", 0.5, 400)]
    rest = [("A", "safe", "end", 1, 0), ("B", "take", "end", 1, 200)]
    best = rm.solve(model(*bold, *middle, *rest, horizon=1, start={"A": 0.5, "B": 0.5}), rm.CVaR(0.5))
    assert best.value == pytest.approx(50)
    assert best.policy.agent().start("A") == "middle"


def test_small_closed_forms():
    coin = model(*[(s, "go", t, 0.5, s) for s in (0, 1) for t in (0, 1)], discount=0.99)
    assert rm.solve(coin, rm.Mean()).values.tolist() == pytest.approx([49.5, 50.5])
    gamble = model(
        (0, "sure", "end", 1, 4), (0, "bet", "end", 0.1, 20), (0, "bet", "end", 0.9, 0), pays="cost", horizon=1
    )
    assert [rm.solve(gamble, rm.CVaR(tail)).value for tail in (1, 0.25)] == pytest.approx([2, 4])


@pytest.mark.parametrize(("discount", "reward", "value"), [(0.9, 1, 10), (0, 1, 1), (0.9, 0, 0), (1, 0, 0)])
@pytest.mark.parametrize("objective", [rm.Mean(), rm.CVaR(0.1), rm.EVaR(0.1), rm.Entropic(2), rm.Nested(rm.VaR(0.1))])
def test_when_every_reward_is_the_same(discount, reward, value, objective):
    mdp = model(*[(s, "go", t, 0.5, reward) for s in (0, 1) for t in (0, 1)], discount=discount)
    assert holds(rm.solve(mdp, objective), value)


def test_a_ring_of_100_000_states():
    size = 100_000
    state = np.arange(size)
    moves = sparse.csr_array((np.ones(size), (state, (state + 1) % size)))
    mdp = rm.MDP.from_arrays(moves, 1.0 * (state == 3), s_indices=state, a_indices=0 * state, discount=0.9)
    assert holds(rm.solve(mdp, rm.CVaR(0.1)), 0.9**3)


@pytest.mark.parametrize("measure", [rm.CVaR(0.25), rm.VaR(0.25), rm.Nested(rm.CVaR(0.25)), rm.CVaR(0)])
@pytest.mark.parametrize("timing", [{"horizon": 2}, {"discount": 0.9}])
@pytest.mark.parametrize("order", [1, -1])
def test_among_equally_safe_actions_the_better_mean_wins(measure, timing, order):
    choices = [("a", "dull", "end", 1, 1), ("a", "bright", "end", 0.5, 1), ("a", "bright", "end", 0.5, 9)]
    assert rm.solve(model(*choices[::order], **timing), measure).policy.agent().start("a") == "bright"


def test_a_gap_that_cannot_be_closed_raises_with_bounds_that_hold():
    with pytest.raises(rm.NotConverged, match="tolerance") as raised:
        rm.solve(rm.worlds.line(), rm.Mean(), tolerance=1e-30)
    assert holds(raised.value.result, 7.2154, 6e-5)


def test_work_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("riskmdp.runtime.memory.available", lambda: 1e8)
    for objective in (rm.Mean(), rm.CVaR(0.1), rm.VaR(0.1)):
        with pytest.raises(rm.TooLarge, match="GB"):
            rm.solve(rm.worlds.cliff(horizon=1_000_000), objective)


@dataclass(frozen=True)
class Semideviation(rm.Measure):
    weight: float

    @staticmethod
    def formula(values, probabilities, parameters, weights):
        mean = (probabilities * values).sum()
        below = values < mean
        weights[:] = probabilities * (1 + parameters[0] * (below - probabilities[below].sum()))
        return (weights * values).sum()


@pytest.mark.parametrize("seed", range(5))
def test_a_users_own_nested_measure(seed):
    def twin(atoms):
        return brute.mean(atoms) - 0.7 * sum(p * max(brute.mean(atoms) - value, 0) for value, p in atoms)

    toy = brute.toy(seed, None, (0.8,))
    assert holds(rm.solve(toy.mdp(), rm.Nested(Semideviation(0.7))), brute.nested(toy, twin, 150))


def test_a_users_measure_is_refused_where_its_bounds_would_not_hold():
    with pytest.raises(ValueError, match="no bound could be proved"):
        rm.Nested(Semideviation(5))
    with pytest.raises(ValueError, match=r"Semideviation.*not supported"):
        rm.solve(rm.worlds.line(), Semideviation(0.5))


def test_histories_too_unlikely_for_floating_point_still_count():
    mdp = model((0, "go", 0, 0.99, 0), (0, "go", 0, 0.01, -1), (0, "pay", 0, 1, -2), horizon=300)
    found = rm.evaluate(mdp, rm.solve(mdp, rm.CVaR(0.1)).policy, rm.Entropic(10))
    assert holds(found, -30 * np.log(0.99 + 0.01 * np.exp(10)))


def test_a_tiny_tail_of_a_policy_with_a_budget():
    rows = [(0, "wait", 0, 0.1, 0), (0, "wait", "end", 0.9, 0), (0, "bet", 0, 0.25, 1), (0, "bet", 0, 0.75, 0)]
    mdp = model(*rows, discount=0.5)
    policy = rm.solve(mdp, rm.CVaR(1e-4)).policy
    for tail in (1e-4, 1e-6):
        assert holds(rm.evaluate(mdp, policy, rm.CVaR(tail)), 0)
