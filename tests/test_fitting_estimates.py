"""The search, the intervals, and what is built on fits."""

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import riskmdp as rm
from riskmdp import fitting
from riskmdp.fitting.comparison import _random_effects
from riskmdp.fitting.known.model import Planner

LINE = rm.worlds.line()
DROP = stats.chi2.ppf(0.95, 1) / 2


def gamble(scale=1):
    rows = [("s", "sure", "s", 1, scale), ("s", "gamble", "s", 0.2, -4 * scale), ("s", "gamble", "s", 0.8, 4 * scale)]
    return rm.MDP.from_table(
        pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"]), horizon=1
    )


def gambling(times, out_of=100):
    actions = ["gamble"] * times + ["sure"] * (out_of - times)
    return pd.DataFrame(
        {"participant": 1, "episode": range(out_of), "step": 0, "state": "s", "action": actions, "next_state": "s"}
    )


def best_by_scipy(likelihood, start, **held):
    free = [i for i, name in enumerate(likelihood.names) if name not in held]

    def misfit(x):
        return -likelihood({likelihood.names[i]: value for i, value in zip(free, x, strict=True)} | held)

    start, bounds = [start[likelihood.names[i]] for i in free], [likelihood.bounds[i] for i in free]
    return -optimize.minimize(misfit, start, bounds=bounds, method="L-BFGS-B").fun


@pytest.fixture(scope="module")
def cohort():
    return fitting.simulate(LINE, participants=6, trials=300, random_starts=True, parameters={"inverse_temperature": 3})


@pytest.fixture(scope="module")
def nested(cohort):
    return rm.fit(cohort.trials, task=LINE, model="nested")


def test_the_estimate_and_interval_of_a_closed_form():
    """The gamble is worth 4 - 1.6 / tail, so the share of gambles fixes the tail."""
    row = rm.fit(gambling(30), gamble(), hold={"inverse_temperature": 1, "lapse": 0}).participants.iloc[0]

    def log_likelihood(share):
        return 30 * np.log(share) + 70 * np.log(1 - share)

    ends = [
        optimize.brentq(lambda p: log_likelihood(p) - log_likelihood(0.3) + DROP, *at)
        for at in ((0.01, 0.3), (0.3, 0.9))
    ]
    tails = 1.6 / (3 - stats.logistic.ppf([0.3, *ends]))
    assert row[["tail", "tail_low", "tail_high"]].tolist() == pytest.approx(tails, abs=3e-4)
    assert row["log_likelihood"] == pytest.approx(log_likelihood(0.3), abs=1e-4)
    assert (row["aic"], row["bic"]) == pytest.approx(np.array([2, np.log(100)]) - 2 * row["log_likelihood"])
    assert row["tail_identified"] and not row["tail_at_bound"]


def test_flat_stretches_and_bounds_are_flagged():
    held = {"inverse_temperature": 1, "lapse": 0}
    never, always = (rm.fit(gambling(n), gamble(), hold=held).participants.iloc[0] for n in (0, 100))
    assert never["tail"] == pytest.approx(0.2, abs=0.005) and never["tail_low"] == 0.01  # all tails to 0.2 are alike
    assert not never["tail_identified"]
    assert always["tail"] == always["tail_high"] == 1 and always["tail_at_bound"]
    assert not rm.fit(gambling(50), gamble()).participants["tail_identified"][0]


def test_the_search_is_global_and_the_intervals_are_profiles(cohort, nested):
    for _, row in nested.participants.head(2).iterrows():
        likelihood = fitting.Likelihood(cohort.trials[cohort.trials["participant"] == row["participant"]], LINE)
        assert likelihood(row) == pytest.approx(row["log_likelihood"], abs=1e-8)
        start = {"inverse_temperature": 3, "lapse": 0.05}
        scanned = max(best_by_scipy(likelihood, start, tail=tail) for tail in np.geomspace(0.01, 1, 15))
        assert row["log_likelihood"] >= max(scanned, best_by_scipy(likelihood, row)) - 1e-3
        for name in ("tail", "inverse_temperature"):
            low = best_by_scipy(likelihood, row, **{name: row[f"{name}_low"]})
            assert row["log_likelihood"] - low == pytest.approx(DROP, abs=0.06)


def test_two_step_peaks_and_profiles():
    cohort = fitting.simulate("two-step", participants=3, seed=3, parameters={"diffusion": 0.03, "learning_rate": 0.68})
    for _, row in rm.fit(cohort.trials, "two-step").participants.iterrows():
        likelihood = fitting.Likelihood(cohort.trials[cohort.trials["participant"] == row["participant"]], "two-step")
        assert row["learning_rate"] + 10 * row["diffusion"] <= 1 + 1e-6 and row["parameters"] == 7
        assert row["log_likelihood"] >= likelihood(cohort.participants.iloc[row["participant"] - 1])
        held = row[["learning_rate", "diffusion"]].to_dict()
        assert row["log_likelihood"] >= best_by_scipy(likelihood, row, **held) - 0.02
        at_end = best_by_scipy(likelihood, row, **held, second_stage_weight=row["second_stage_weight_low"])
        assert row["log_likelihood"] - at_end >= DROP - 0.1


@pytest.mark.parametrize("model", ["neutral", "nested", "precommitted", "fixed", "anxious"])
def test_each_model_fits_its_own_agents_at_least_as_well_as_the_truth(model):
    task = rm.worlds.navigation(horizon=12)
    found = fitting.recover(task, model, participants=3, trials=200, stickiness=True, confidence=None)
    for (_, true), (_, row) in zip(found.cohort.participants.iterrows(), found.participants.iterrows(), strict=True):
        own = found.cohort.trials[found.cohort.trials["participant"] == row["participant"]]
        assert row["log_likelihood"] >= fitting.Likelihood(own, task, model, stickiness=True)(true)


def test_the_scale_of_rewards_changes_only_the_temperature():
    small, large = (rm.fit(gambling(70), gamble(scale), "neutral", hold={"lapse": 0}) for scale in (1e-9, 1e9))
    expected = stats.logistic.ppf(0.7) / 1.4
    assert small.participants["inverse_temperature"][0] * 1e-9 == pytest.approx(expected, rel=1e-3)
    assert large.participants["inverse_temperature"][0] * 1e9 == pytest.approx(expected, rel=1e-3)


def test_workers_and_backends_change_nothing(cohort, nested):
    pd.testing.assert_frame_equal(rm.fit(cohort.trials, LINE, workers=1).participants, nested.participants)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        pd.testing.assert_frame_equal(rm.fit(cohort.trials, LINE).participants, nested.participants)


def test_one_failure_loses_no_other(cohort, nested, monkeypatch):
    climb, trials = Planner.climb, cohort.trials.drop(index=0)

    def failing(model, data, points, limits):
        if len(data.path.row) == 299:
            raise FloatingPointError("went wrong")
        return climb(model, data, points, limits)

    monkeypatch.setattr(Planner, "climb", failing)
    with pytest.warns(fitting.FitWarning, match="1 of 6 fits failed, for participant 1"):
        found = rm.fit(trials, LINE)
    assert found.participants["error"][0] == "went wrong" and np.isnan(found.participants["tail"][0])
    pd.testing.assert_frame_equal(found.participants[1:], nested.participants[1:])
    assert found.trials["probability"].isna().sum() == 299


def test_an_error_that_may_be_ctrl_c_is_not_a_failed_fit(cohort, monkeypatch):
    def interrupted(*_):
        raise SystemError from KeyboardInterrupt()

    monkeypatch.setattr(Planner, "climb", interrupted)
    with pytest.raises(SystemError):
        rm.fit(cohort.trials, LINE, workers=1)


def test_shrinkage_helps_a_noisy_group():
    truth = {"tail": (0.4, 0.6), "inverse_temperature": 3}
    found = fitting.recover(LINE, participants=25, trials=100, parameters=truth, hold={"lapse": 0}, shrink=True)
    error, group = found.table.set_index("parameter")["rmse"], found.fit.group.set_index("parameter")
    assert error["tail_shrunk"] < 0.8 * error["tail"]
    assert error["inverse_temperature_shrunk"] < 0.8 * error["inverse_temperature"]
    assert group["group_mean"].tolist() == pytest.approx([0.5, 3], rel=0.15)


def test_comparison(cohort, nested):
    neutral = rm.fit(cohort.trials, LINE, "neutral")
    compared = fitting.compare([neutral, nested])
    gain = neutral.participants["bic"] - nested.participants["bic"]
    assert (compared.participants["best"] == "nested").tolist() == (gain > 0).tolist()
    assert compared.participants["weight_nested"].tolist() == pytest.approx(stats.logistic.cdf(gain / 2))
    assert compared.group["model"].tolist() == ["nested", "neutral"]
    assert compared.group["difference"].tolist() == pytest.approx([0, gain.sum()])
    with pytest.raises(rm.InputError, match="different trials"):
        fitting.compare([nested, rm.fit(cohort.trials[5:], LINE, "neutral")])


def test_random_effects_when_everyone_is_plain():
    """Seven are surely of one model and two of the other, so the shares have a beta(8, 3) distribution."""
    frequency, exceedance = _random_effects(np.array([[0, -99.0]] * 7 + [[-99.0, 0]] * 2))
    null = 0.5**9 / (0.5**9 + 1 / 360)  # 360 = 1 / B(8, 3)
    assert frequency == pytest.approx([8 / 11, 3 / 11])
    assert exceedance[0] == pytest.approx((1 - null) * stats.beta.sf(0.5, 8, 3) + null / 2, abs=1e-3)


def test_simulated_agents_choose_and_move_as_they_should():
    agent = {"tail": 0.5, "inverse_temperature": 2, "lapse": 0.1}
    trials = fitting.simulate(gamble(), participants=1, trials=20_000, parameters=agent).trials
    gambles = trials[trials["action"] == "gamble"]
    assert len(gambles) / 20_000 == pytest.approx(0.9 * stats.logistic.cdf(2 * (0.8 - 1)) + 0.05, abs=0.012)
    assert (gambles["reward"] < 0).mean() == pytest.approx(0.2, abs=0.015)
    played = fitting.simulate("two-step", participants=20).trials
    assert ((played["level2_choice"] > 2) == (played["level1_choice"] == 2)).mean() == pytest.approx(0.7, abs=0.025)


def test_the_check_tells_a_right_model_from_a_wrong_one(cohort, nested):
    def outside(fit):
        table = fit.check(60).table
        return 1 - table["observed"].between(table["low"], table["high"]).mean()

    assert outside(nested) < 0.2 < outside(rm.fit(cohort.trials, LINE, "neutral"))
    own = cohort.trials[cohort.trials["state"] == 5]
    observed = nested.check(2).table.set_index(["state", "action"])["observed"]
    assert observed[5, "left"] == pytest.approx((own["action"] == "left").mean())


def test_confusion():
    found = fitting.confusion(LINE, ["nested", "neutral"], participants=4, trials=200, parameters={"tail": 0.2})
    assert found.table.to_numpy().tolist() == [[1, 0], [0, 1]] and found.table.index[0] == "nested"
    assert len(found.plot().texts) == 4
    uneven = fitting.Confusion(pd.DataFrame([[0.75, 0.25], [0.5, 0.5]]))
    assert uneven.inversion.to_numpy() == pytest.approx(np.array([[0.6, 1 / 3], [0.4, 2 / 3]]))


def test_separation():
    calm, wary = ({"model": "nested", "tail": tail, "inverse_temperature": 1} for tail in (1, 0.5))
    one, other = stats.logistic.cdf([1.4, -0.2])
    row = fitting.separation(gamble(), calm, wary).iloc[0]
    assert row[["choice_evidence", "episode_evidence"]].tolist() == pytest.approx([(one - other) * 1.6 / 2] * 2)
    assert (row["first_action"], row["second_action"]) == ("gamble", "sure")
    sticking = wary | {"model": "precommitted"}
    ranked = fitting.separation(LINE, sticking, sticking | {"model": "anxious", "raising": 0, "lowering": 1})
    assert ranked["choice_evidence"].max() == 0 and ranked["episode_evidence"].is_monotonic_decreasing
    assert ranked["state"].iloc[-1] == 1  # the lava
    assert len(rm.plots.separation(ranked).patches) == 18


def test_plots_show_everyone(cohort, nested):
    assert sum(len(line.get_xdata()) for line in nested.plot().lines) == 6
    assert len(nested.check(5).plot().patches) == 27
    assert len(fitting.compare({"a": nested, "$b^$": nested}).plot().lines) == 2
    plt.gcf().canvas.draw()
    assert "r = " in fitting.recover("two-step", "mean", participants=3).plot().get_xlabel()
    plt.close("all")
