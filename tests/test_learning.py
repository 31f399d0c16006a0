"""The episode loop, its exact scores and the protocol, against enumerated histories."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest

import riskmdp as rm
from riskmdp.cli import main
from riskmdp.learning import Mixture, Plan

COLUMNS = ["state", "action", "next_state", "probability", "reward", "utility", "terminal"]
LIMIT = rm.AtLeast(rm.Entropic(1), 2.2, of="utility")


def random_world(seed, lattice=True, **settings):
    random = np.random.default_rng(seed)
    rows = [
        (
            state,
            action,
            int(random.integers(3)),
            chance,
            *random.random(2).round(1 if lattice else 9),
            random.random() < 0.1,
        )
        for state, action in np.ndindex(3, 2)
        for chance in random.dirichlet([2, 2])
    ]
    return rm.MDP.from_table(
        pd.DataFrame(rows, columns=COLUMNS), **{"horizon": 4, "start": {0: 0.6, 1: 0.4}} | settings
    )


def histories(world, chances):
    """Every path of a policy, given by (step, state, action), as (probability, return, utility)."""
    rows = list(world.to_table().itertuples())

    def onward(step, state, chance, reward, utility):
        for row in rows:
            if row.state == state and (mass := chance * chances[step][state][row.action] * row.probability):
                worth = world.discount**step
                so_far = (mass, reward + worth * row.reward, utility + worth * row.utility)
                if row.terminal or step + 1 == world.horizon:
                    yield so_far
                else:
                    yield from onward(step + 1, row.next_state, *so_far)

    return np.array([path for state, chance in world.start.items() for path in onward(0, state, chance, 0, 0)])


class Fixed:
    def __init__(self, answer):
        self.answer = answer

    def begin(self, task, random):
        pass

    def plan(self):
        return self.answer

    def observe(self, steps):
        pass


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "limit",
    [
        rm.AtLeast(rm.Entropic(2), 0, of="utility"),
        rm.AtLeast(rm.CVaR(0.3), 0, of="utility"),
        rm.AtMost(rm.Entropic(2), 9, of="utility"),
        rm.AtMost(rm.VaR(0.3), 9, of="utility"),
    ],
    ids=repr,
)
def test_every_form_of_plan_is_scored_exactly(seed, limit):
    world = random_world(seed, lattice=seed < 2, discount=0.9 if seed == 3 else 1)
    random = np.random.default_rng(seed)
    choices, chances = random.integers(2, size=(4, 3)), random.dirichlet([1, 1], (4, 3))
    sure, unsure = histories(world, np.eye(2)[choices]), histories(world, chances)
    mixed = np.vstack([sure * [0.25, 1, 1], unsure * [0.75, 1, 1]])
    rules = [dict(enumerate(row)) for row in choices.tolist()]
    best = rm.solve(world, rm.Mean()).value
    for answer, paths in (
        (choices, sure),
        (rules, sure),
        (chances, unsure),
        (Mixture([choices, chances], [0.25, 0.75]), mixed),
    ):
        row = rm.learn(world, subject_to=[limit], episodes=2, learner=Fixed(answer)).episodes.iloc[-1]
        risk = limit.sign * limit.measure(limit.sign * paths[:, 2], paths[:, 0])
        assert (row["value"], row["risk"]) == pytest.approx((paths[:, 0] @ paths[:, 1], risk), abs=1e-9)
        assert row["violation"] == pytest.approx(limit.sign * (limit.limit - risk))
        assert row["regret"] == pytest.approx(best - row["value"], abs=1e-4)


@pytest.mark.parametrize("form", ["choices", "chances", "mixture"])
def test_episodes_follow_the_plan(form):
    world, random = random_world(5, discount=0.9), np.random.default_rng(0)
    choices, chances = random.integers(2, size=(4, 3)), random.dirichlet([1, 1], (4, 3))
    answer = {"choices": choices, "chances": chances, "mixture": Mixture([choices, 1 - choices], [0.3, 0.7])}[form]
    limit = rm.AtLeast(rm.Mean(), 0, of="utility")
    table = rm.learn(world, subject_to=[limit], episodes=6000, learner=Fixed(Plan(answer, 2500, {"mood": 3}))).episodes
    for seen, exact in (("total_reward", "value"), ("total_utility", "risk")):
        assert abs(table[seen].mean() - table[exact].mean()) < 4 * table[seen].sem()
    assert table["episode"].tolist() == list(range(1, 6001))
    assert (table["mood"] == 3).all()


def test_a_learner_is_told_nothing_of_the_outcomes():
    told = []

    class Spy(Fixed):
        def begin(self, task, random):
            told.append({name: getattr(value, "values", value) for name, value in vars(task).items()})

    for seed in (0, 1):
        rm.learn(random_world(seed), episodes=1, learner=Spy("uniform"))
    np.testing.assert_equal(*told)


def test_the_summary_sums_the_table():
    run = rm.learn(rm.worlds.slides(), subject_to=[LIMIT], episodes=60, seeds=[3, 1, 2])
    assert list(run.episodes.columns[:6]) == ["seed", "episode", "value", "risk", "regret", "violation"]
    strict = run.episodes.assign(regret=run.episodes["regret"].clip(lower=0)).groupby("seed")["regret"].sum()
    half = 4.302653 * strict.sem()
    assert run.summary.loc["strict_regret"].tolist() == pytest.approx(strict.mean() + np.array([0, -half, half]))
    assert run.summary.loc["violation", "mean"] == pytest.approx(run.episodes["violation"].sum() / 3)
    assert run.running("strict_regret").iloc[-1].tolist() == pytest.approx(run.summary.loc["strict_regret"].tolist())
    assert run.actions[run.actions["state"] == (0, 0)]["visits"].sum() == 180


def test_a_learner_that_never_improves_has_exponent_one():
    run = rm.learn(rm.worlds.slides(), subject_to=[LIMIT], episodes=500, learner=Fixed(Plan("uniform", 500)))
    assert run.exponent() == pytest.approx(1)


@pytest.mark.parametrize("learner", [None, rm.PrimalDual()], ids=["default", "paper"])
def test_an_infeasible_limit_still_runs_and_says_so(learner):
    limit = rm.AtLeast(rm.Entropic(0.01), 2.9, of="utility")
    with pytest.warns(UserWarning, match="infeasible"):
        run = rm.learn(rm.worlds.slides(), subject_to=[limit], episodes=400, learner=learner)
    assert run.episodes["regret"].isna().all()
    assert np.isnan(run.summary.loc["strict_regret", "mean"])
    assert run.episodes["violation"].min() > 2.9 - 2.7851
    assert "infeasible" in repr(run)


def test_results_do_not_depend_on_workers_or_other_seeds():
    def table(seeds, **more):
        return rm.learn(rm.worlds.slides(), subject_to=[LIMIT], episodes=40, seeds=seeds, **more).episodes

    alone = table([4, 7], workers=1)
    pd.testing.assert_frame_equal(alone, table([4, 7], workers=2))
    pd.testing.assert_frame_equal(alone[40:].reset_index(drop=True), table([7]))
    assert not alone["value"][:40].reset_index(drop=True).equals(alone["value"][40:].reset_index(drop=True))


def test_seeds_run_on_dask():
    distributed = pytest.importorskip("distributed")

    class Located(rm.PrimalDual):
        def plan(self):
            distributed.get_worker()  # raises anywhere else
            return super().plan()

    asked = {"subject_to": [LIMIT], "episodes": 40, "seeds": 2}
    with (
        distributed.Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"),
        joblib.parallel_config(backend="dask"),
    ):
        spread = rm.learn(rm.worlds.slides(), learner=Located(), **asked)
    pd.testing.assert_frame_equal(
        spread.episodes, rm.learn(rm.worlds.slides(), learner=rm.PrimalDual(), **asked).episodes
    )


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"world": rm.worlds.line()}, "needs a horizon"),
        ({"world": [1]}, "not a list"),
        ({"episodes": 0}, "episodes"),
        ({"episodes": 10**13}, "memory"),
        ({"seeds": [1, 1]}, "once"),
        ({"seeds": []}, "seeds"),
        ({"seeds": [-1]}, "seed"),
        ({"workers": 0}, "workers"),
        ({"horizon": 3}, "environment"),
        ({"objective": "mean"}, "objective"),
        ({"learner": rm.PrimalDual}, r"PrimalDual\(\)"),
        ({"learner": "paper"}, "begin, plan and observe"),
        ({"learner": rm.PrimalDual()}, "exactly one constraint"),
        ({"subject_to": [rm.AtLeast(rm.Mean(), 1, of="fuel")]}, "no signal 'fuel'"),
        ({"learner": Fixed(np.zeros(3, int))}, "shape"),
        ({"learner": Fixed(np.full(25, 2))}, "rules out"),
        ({"learner": Fixed(np.full((25, 2), 0.3))}, "add up to 1"),
        ({"learner": Fixed({(0, 0): "right"})}, "no action"),
        ({"learner": Fixed(Mixture(["uniform"], [0.5, 0.5]))}, "one each"),
        ({"learner": Fixed(Plan("uniform", 0))}, "episodes"),
        ({"learner": Fixed(Plan("uniform", notes={"mood": "good"}))}, "numbers"),
    ],
)
def test_bad_input_is_refused_by_name(asked, message):
    with pytest.raises(rm.InputError, match=message):
        rm.learn(**{"world": rm.worlds.slides(), "episodes": 2} | asked)


def test_a_plan_with_a_budget_is_not_scored_wrongly():
    world = rm.worlds.slides()
    with pytest.raises(rm.InputError, match="budget"):
        rm.learn(world, subject_to=[LIMIT], learner=Fixed(rm.solve(world, rm.CVaR(0.3)).policy))


def test_the_command_gives_what_python_does(tmp_path, capsys):
    out, saved = tmp_path / "episodes.csv", tmp_path / "policy.json"
    words = [
        "learn",
        "slides",
        "--at-least",
        "utility:entropic:1=2.2",
        "--episodes",
        "50",
        "--seeds",
        "2",
        "--learner",
        "primal-dual",
    ]
    assert main([*words, "--json", "--out", str(out), "--save", str(saved)]) == 0
    printed = json.loads(capsys.readouterr().out)
    run = rm.learn(rm.worlds.slides(), subject_to=[LIMIT], episodes=50, seeds=2, learner=rm.PrimalDual())
    assert printed["summary"]["strict_violation"] == pytest.approx(run.summary.loc["strict_violation"].to_dict())
    pd.testing.assert_frame_equal(pd.read_csv(out), run.episodes)
    assert rm.evaluate(rm.worlds.slides(), rm.load(saved, model=rm.worlds.slides()), rm.Mean()).value == pytest.approx(
        run.final["value"][0]
    )
    assert main(words) == 0
    assert "strict regret" in capsys.readouterr().out


def test_the_papers_figures_are_written(tmp_path, monkeypatch):
    from riskmdp.papers import risk_constrained

    monkeypatch.setattr(risk_constrained, "LIMITS", (2.2, 2.9))
    monkeypatch.setattr(risk_constrained, "AVERSIONS", (0.01,))
    with joblib.parallel_config(backend="sequential"):
        written = risk_constrained.reproduce(tmp_path, episodes=10, seeds=1)
    assert len(written) == 8 and all(path.stat().st_size > 200 for path in written)
    summary = pd.read_csv(tmp_path / "summary.csv").set_index(["limit", "aversion", "learner"])
    assert summary.loc[(2.2, 0.01, "default"), "optimum"] == pytest.approx(2.78989, abs=1e-4)
    assert not summary.loc[2.9, "feasible"].any()


def test_long_work_is_cut_up_and_scored_the_same(monkeypatch):
    def run(learner):
        return rm.learn(rm.worlds.slides(), subject_to=[LIMIT], episodes=100, learner=learner).episodes

    class Watched(rm.learning.PosteriorSampling):
        def observe(self, steps):
            assert len(steps) <= 20
            super().observe(steps)

    whole = run(rm.PrimalDual())
    monkeypatch.setattr("riskmdp.learning.budgets._WORK_PER_CALL", 0)
    pd.testing.assert_frame_equal(run(rm.PrimalDual()), whole)
    for module in ("sampling", "evidence"):
        monkeypatch.setattr(f"riskmdp.learning.{module}.STEPS_AT_ONCE", 20)
    assert len(run(Watched())) == 100


def test_a_plan_too_long_to_keep_is_refused(monkeypatch):
    class Patient(rm.PrimalDual):
        def plan(self):
            return Plan(np.zeros(3, int), 10**5)

    monkeypatch.setattr("riskmdp.runtime.memory.available", lambda: 1e9)
    table = random_world(0).to_table().assign(terminal=False)
    with pytest.raises(rm.TooLarge, match="A plan that lasts"):
        rm.learn(rm.MDP.from_table(table, horizon=100), subject_to=[LIMIT], episodes=10**5, learner=Patient())
