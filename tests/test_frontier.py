import brute
import numpy as np
import pytest
from brute import holds

import riskmdp as rm

TAILS = [0, 0.05, 0.3, 0.7, 1]


@pytest.mark.parametrize("seed", range(10))
def test_every_point_is_bounded_and_earned(seed, tolerance):
    model = brute.toy(seed, horizon=4)
    found = rm.frontier(model.mdp(), map(rm.CVaR, TAILS), tolerance=tolerance)
    for result, point in zip(found.results, found.table.itertuples(), strict=True):
        atoms = brute.played(model, point.policy)
        assert holds(result, brute.best_cvar(model, point.tail))
        assert brute.cvar(atoms, point.tail) >= point.risk - 1e-11
        assert abs(brute.mean(atoms) - point.mean) <= point.mean_error + 1e-11


def test_discounted_means_agree_with_evaluate():
    mdp = rm.worlds.cliff()
    found = rm.frontier(mdp, [rm.CVaR(0.05), rm.CVaR(0.3), rm.EVaR(0.1), rm.EVaR(0.5), rm.Nested(rm.CVaR(0.3))])
    for point in found.table.itertuples():
        assert holds(rm.evaluate(mdp, point.policy, rm.Mean()), point.mean, point.mean_error + 1e-12)
        assert rm.solve(mdp, point.objective).value == pytest.approx(point.value, abs=1.1e-3)
    assert found.plot().get_xlabel() == "Tail"


def test_more_weight_on_cvar_trades_the_mean_away():
    found = rm.frontier(rm.worlds.line(horizon=8), [rm.MeanCVaR(0.1, weight) for weight in (0, 0.2, 0.6, 1)])
    table = found.table
    assert np.diff(table.risk).min() > -0.02 and np.diff(table["mean"]).max() < 0.02
    assert table.risk.iloc[-1] > table.risk.iloc[0] + 1
    assert table.value.iloc[2] == pytest.approx(0.6 * table.risk[2] + 0.4 * table["mean"][2], abs=0.03)
    assert found.plot().get_xlabel() == "CVaR(0.1)"


def test_each_policy_is_the_best_under_its_own_objective():
    objectives = [rm.Mean(), rm.CVaR(0.1), rm.VaR(0.1), rm.Entropic(1), rm.Nested(rm.CVaR(0.3))]
    table = rm.compare(rm.worlds.cliff(), objectives).to_numpy()
    assert (table <= np.diag(table) + 2e-3).all()
    assert table[0, 1] < table[1, 1] - 0.1


def test_a_tail_is_shaded_in_the_plot_of_a_distribution():
    mdp = rm.worlds.cliff()
    ax = rm.distribution(mdp, rm.solve(mdp, rm.Mean()).policy).plot(tail=0.1)
    assert [sum(bar.get_height() for bar in bars) for bars in ax.containers] == pytest.approx([0.1, 0.9])


def test_compare_does_not_hide_work_that_is_too_large(monkeypatch):
    def refuse(*_, **__):
        raise rm.TooLarge("Too large.")

    monkeypatch.setattr("riskmdp.planning.frontiers.evaluate", refuse)
    with pytest.warns(UserWarning, match="left out. Too large"):
        table = rm.compare(rm.worlds.line(), [rm.Mean(), rm.CVaR(0.5)])
    assert table.isna().to_numpy().tolist() == [[False, True], [True, False]]
