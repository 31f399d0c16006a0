"""Constraints as people use them: refusals, deterministic policies, sweeps, saving and the command line."""

import json

import numpy as np
import occupancy
import pandas as pd
import pytest
from test_constraints import assert_is_borne_out, best, on_utility, random_problem

import riskmdp as rm
from riskmdp.cli import main
from riskmdp.planning.constrained import lattices, quick

WORLD = rm.worlds.slides()


@pytest.mark.parametrize(
    "measure", [rm.Entropic(0.01), rm.Entropic(10), rm.Entropic(-1), rm.CVaR(0.2), rm.VaR(0), rm.VaR(0.2), rm.Mean()]
)
def test_infeasible_carries_the_best_level_and_that_can_be_met(measure):
    mdp, table = rm.worlds.slides(horizon=4), WORLD.to_table()
    with pytest.raises(rm.Infeasible, match="best attainable level") as caught:
        best(mdp, on_utility(measure, 2.9))
    assert isinstance(caught.value, ValueError)
    assert_is_borne_out(mdp, best(mdp, on_utility(measure, caught.value.best)))
    tree = occupancy.Tree(table, {(0, 0): 1.0}, 4)
    assert tree.optimum([on_utility(measure, caught.value.best + 1e-3)]) is None


def test_best_level_on_the_five_by_five_world():
    with pytest.raises(rm.Infeasible) as caught:
        best(WORLD, on_utility(rm.Entropic(0.01), 2.9))
    assert caught.value.best == pytest.approx(2.7850, abs=1e-4)


def test_infeasible_names_the_constraint_that_conflicts():
    ceiling = rm.AtMost(rm.Mean(), 2.0, "utility")
    with pytest.raises(rm.Infeasible, match="those before it") as caught:
        best(WORLD, on_utility(rm.Mean(), 2.5), ceiling, rm.AtLeast(rm.Mean(), 0))
    assert caught.value.constraint == ceiling
    assert caught.value.best == pytest.approx(2.5)


@pytest.mark.parametrize("seed", range(12))
def test_deterministic_policies_meet_the_limit_and_say_what_they_give_up(seed):
    mdp, tree, constraints = random_problem(seed, most_constraints=1)
    if (optimum := tree.optimum(constraints)) is None:
        with pytest.raises(rm.Infeasible):
            best(mdp, *constraints, deterministic=True)
        return
    result = best(mdp, *constraints, deterministic=True)
    assert_is_borne_out(mdp, result)
    assert result.given_up == pytest.approx(abs(optimum - result.value), abs=1e-6)
    if isinstance(constraints[0].measure, rm.Mean | rm.VaR):
        assert result.bounds[0] - 1e-6 <= tree.optimum(constraints, whole=True) <= result.bounds[1] + 1e-6
    assert len(getattr(result.policy.memory, "chances", [1])) == 1


def test_a_deterministic_policy_with_rounded_totals_flips_no_coin():
    mdp = rm.worlds.line()
    result = best(mdp, rm.AtLeast(rm.Entropic(0.5), 4), deterministic=True)
    assert result.policy.memory.roundings == ("nearest",)
    assert result.levels[0] >= 4
    assert result.given_up < 0.01 * result.value


@pytest.mark.parametrize("seed", range(4))
def test_deterministic_search_finds_the_optimum_of_small_models(seed):
    table = occupancy.random_table(seed, on_lattice=False)
    mdp, tree = rm.MDP.from_table(table, horizon=3, start=0), occupancy.Tree(table, {0: 1.0}, 3)
    constraint = on_utility(rm.Entropic(1), rm.evaluate(mdp, "uniform", rm.Mean(), of="utility").value - 0.5)
    assert best(mdp, constraint, deterministic=True).value == pytest.approx(tree.optimum([constraint], whole=True))


def test_sweep_agrees_with_separate_solves_and_plots():
    limits = [2.6, 1.0, 2.2, 2.9]
    swept = rm.frontier(WORLD, rm.Mean(), subject_to=[on_utility(rm.Entropic(0.01), 0)], limits=limits)
    assert swept.table.value.tolist() == pytest.approx([2.18575, 3.19906, 2.78989, np.nan], abs=1e-5, nan_ok=True)
    assert swept.table.feasible.tolist() == [True, True, True, False]
    assert swept.results[-1] is None
    assert swept.results[0].constraints[0].limit == 2.6
    assert "Floor" in swept.plot().get_xlabel()


def test_sweep_finds_its_own_range():
    table = rm.frontier(WORLD, rm.Mean(), subject_to=[rm.AtMost(rm.CVaR(0.2), 0, "utility")]).table
    assert table.feasible.all()
    assert (np.diff(table.value) > 0).all()
    assert table.value.iloc[-1] == pytest.approx(3.19906, abs=1e-5)


def test_an_agent_plays_a_saved_policy(tmp_path):
    result = best(WORLD, on_utility(rm.Entropic(1), 2.2))
    rm.save(result, tmp_path / "plan.npz")
    loaded = rm.load(tmp_path / "plan.npz")
    assert (loaded.levels, loaded.constraints) == (result.levels, result.constraints)
    assert {"plan", "utility_so_far"} <= set(loaded.policy.table())
    outcomes = {key: rows.to_dict("records") for key, rows in WORLD.to_table().groupby(["state", "action"])}
    random, utilities = np.random.default_rng(0), np.zeros(600)
    agent = loaded.policy.agent(seed=1)
    for episode in range(len(utilities)):
        action = agent.start(state := (0, 0))
        while action is not None:
            rows = outcomes[state, action]
            row = rows[int(random.random() >= rows[0]["probability"])]
            utilities[episode] += row["utility"]
            action = agent.step(row["reward"], state := row["next_state"], utility=row["utility"])
    assert rm.Entropic(1)(utilities) == pytest.approx(2.2, abs=0.1)


def test_episodes_that_must_end_need_no_horizon():
    constraint = on_utility(rm.CVaR(0.2), 1.8)
    assert best(rm.worlds.slides(discount=1), constraint).value == pytest.approx(2.1189, abs=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rm.AtLeast(2.2, rm.Mean()), "and then the limit"),
        (lambda: rm.AtLeast(rm.EVaR(0.1), 1), "EVaR"),
        (lambda: rm.AtMost(rm.Nested(rm.CVaR(0.1)), 1), "Nested"),
        (lambda: rm.AtLeast(rm.Mean(), float("nan")), "limit must be a number"),
        (lambda: best(WORLD, rm.AtLeast(rm.Mean(), 1, of="utilty")), "'utility'"),
        (lambda: best(WORLD, rm.Mean()), "AtLeast"),
        (lambda: best(WORLD, on_utility(rm.Mean(), 1), objective=rm.EVaR(0.1)), "EVaR"),
        (lambda: best(WORLD, on_utility(rm.Mean(), 1), tolerance=0), "tolerance"),
        (lambda: best(rm.worlds.cliff(discount=1), rm.AtLeast(rm.Mean(), 0)), "need a horizon"),
        (lambda: best(rm.worlds.line(discount=1 - 1e-6), rm.AtLeast(rm.CVaR(0.1), 0)), "Lower the discount"),
        (lambda: rm.frontier(WORLD, rm.Mean(), subject_to=[on_utility(rm.Mean(), 1)], limits=[]), "one or more"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rm.InputError, match=message):
        call()


def test_command_line(capsys):
    main(["solve", "slides", "--at-least", "utility:entropic:1=2.2", "--at-most", "mean=9", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["value"] == pytest.approx(2.27656, abs=1e-5)
    assert [row["limit"] for row in found["constraints"]] == [2.2, 9]
    main(["solve", "slides", "--at-least", "utility:cvar:0.2=1.8", "--deterministic"])
    assert "Shadow price" in capsys.readouterr().out


def test_quick_plans_come_as_near_as_they_can():
    met = quick.plan(WORLD, rm.Mean(), [on_utility(rm.CVaR(0.2), 1.8)])
    missed = quick.plan(WORLD, rm.Mean(), [on_utility(rm.CVaR(0.2), 2.9)], warm=met.warm)
    assert (met.feasible, missed.feasible) == (True, False)
    assert met.value == pytest.approx(2.1189, abs=1e-3)
    assert missed.levels[0] == pytest.approx(2.11935, abs=1e-3)


def test_a_rare_huge_gain_does_not_blur_a_quick_plan():
    table = WORLD.to_table()
    windfalls = table.drop_duplicates(["state", "action"]).assign(probability=1e-3, utility=300 * np.pi, terminal=True)
    mdp = rm.MDP.from_table(pd.concat([table.assign(probability=0.999 * table.probability), windfalls]), horizon=9)
    planned = quick.plan(mdp, rm.Mean(), [on_utility(rm.Entropic(1), 2.2)])
    assert planned.feasible
    assert planned.value == pytest.approx(2.277, abs=0.02)


def test_scores_agree_with_the_tree_of_histories():
    table = occupancy.random_table(0, on_lattice=False)
    mdp, constraint = rm.MDP.from_table(table, horizon=3, start=0), on_utility(rm.Entropic(1), 0)
    policy = rm.evaluate(mdp, dict.fromkeys(mdp.states, 0), rm.Mean()).policy
    tree = occupancy.Tree(table[table.action == 0], {0: 1.0}, 3)
    scored = quick.score(mdp, policy, [constraint])
    assert scored.value == pytest.approx(tree.chance @ tree.totals["reward"])
    assert scored.levels[0] == pytest.approx(rm.Entropic(1)(tree.totals["utility"], tree.chance))


@pytest.mark.parametrize(
    ("values", "spacing"),
    [([0.4, 0.6, -1.5], 0.1), ([0, 0], 1), ([1 / 3, 0.5], 1 / 6), ([3e-9, 5e-9], 1e-9), ([1, np.pi], None)],
)
def test_spacing(values, spacing):
    assert lattices.spacing(np.array(values)) == pytest.approx(spacing)
