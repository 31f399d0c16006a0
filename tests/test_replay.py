"""Replay against brute force, and what is built on it."""

import json

import brute
import brute_levels
import numpy as np
import pytest
from pytest import approx

import riskmdp as rm
from riskmdp.cli import main

MEASURES = [rm.CVaR(0.3), rm.Mean(), rm.CVaR(0), rm.Entropic(0.7), rm.Entropic(-0.5), rm.VaR(0.4), rm.CVaR(0.8)]
NESTED = rm.Nested(rm.CVaR(0.3))


def toy(seed):
    return brute.toy(seed, horizon=2) if seed % 3 == 0 else brute.toy(seed, None, discounts=(0.6, 0.3))


def check(found, replayer, chosen=True):
    levels = replayer.recursion.levels
    assert found.initial_value == approx(replayer.recursion.start(replayer.truth)[replayer.column], abs=1e-5)
    for row in found.steps.to_dict("records"):
        node = (row.get("step", 0), row["state"]), levels.index(row["level"]) if len(levels) > 1 else 0
        if chosen:
            assert node == replayer.choose()
        assert row["value"] == approx(replayer.update(node), abs=1e-9 if chosen else 1e-5)
        assert sorted(row["actions"]) == replayer.policy[node]
        assert row["belief"] == approx(replayer.beliefs[node[0]][node[1]])
        assert row["state_value"] == approx(replayer.truth[node[0]][node[1]], abs=1e-5)


def nested_replayer(model, mdp, measure):
    return brute_levels.Replayer(brute_levels.Recursion(model, [None], brute_levels.by_measure(measure)), 0, mdp.states)


@pytest.mark.parametrize("seed", range(28))
def test_nested_replay_chooses_what_brute_force_does(seed):
    model, measure = toy(seed), MEASURES[seed % len(MEASURES)]
    mdp = model.mdp()
    check(rm.replay(mdp, rm.Nested(measure), steps=6), nested_replayer(model, mdp, measure))


@pytest.mark.parametrize("tail", [0.3])
def test_the_bounds_lose_nothing_on_a_grid_full_of_ties(tail):
    mdp = rm.worlds.parse_map("..P.\nS..1\n..P.\nP = -5 terminal\n1 = 1\nintended = 0.85", discount=0.5)
    combine = lambda curves, chances, _: np.array([brute.cvar(list(zip(np.ravel(curves), chances, strict=True)), tail)])  # noqa: E731
    recursion = brute_levels.Recursion(brute_levels.from_grid(mdp), [None], combine)
    check(rm.replay(mdp, rm.Nested(rm.CVaR(tail)), steps=14), brute_levels.Replayer(recursion, 0, mdp.states))


@pytest.mark.parametrize("seed", [s for s in range(36) if len(toy(s).rows[0]) > 1 and brute_levels.narrow(toy(s), 5)])
def test_replay_over_levels_chooses_what_brute_force_does(seed):
    model, levels = toy(seed), [0, 0.3, 1]
    mdp = model.mdp()
    replayer = brute_levels.Replayer(brute_levels.Recursion(model, levels), 1, mdp.states)
    check(rm.replay(mdp, rm.CVaR(0.3), steps=4, levels=[0, 1]), replayer)


@pytest.mark.parametrize("method", ["gain-need", "sweeping", "random"])
def test_heuristics_report_true_values_and_reach_the_optimum(method):
    for seed in range(4):
        mdp = (model := toy(seed)).mdp()
        check(rm.replay(mdp, NESTED, 8, method=method), nested_replayer(model, mdp, NESTED.measure), chosen=False)
    mdp = rm.worlds.line()
    found = rm.replay(mdp, NESTED, 500, method=method, every=200)
    assert found.steps.value.notna().sum() == 3
    assert found.steps.gain.sum() == approx(found.value - found.initial_value)
    assert found.value == approx(rm.solve(mdp, NESTED).value, abs=1e-4)
    mdp, levels = rm.worlds.line(discount=0.6), [0, 0.3, 1]
    found = rm.replay(mdp, rm.CVaR(0.3), 500, levels=levels, method=method, every=500)
    assert found.value == approx(rm.risk_levels(mdp, levels).start[0.3], abs=1e-3)


def test_the_policy_and_values_are_those_after_the_last_update():
    mdp = rm.worlds.pit()
    found = rm.replay(mdp, NESTED, 12).first(5)
    evaluated = rm.evaluate(mdp, found.policy, NESTED)
    assert (found.value, *found.values) == approx((evaluated.value, *evaluated.values), abs=1e-5)
    over_levels = rm.replay(rm.worlds.line(), rm.CVaR(0.3), 5)
    assert rm.risk_levels(over_levels.mdp, policy=over_levels.policy).start[0.3] == approx(over_levels.value)
    assert rm.replay(mdp, NESTED, 0).steps.empty


def test_costs_mirror_rewards():
    table = rm.worlds.line().to_table()
    costs = rm.MDP.from_table(table.assign(cost=-table.pop("reward")), discount=0.9, start=5)
    ours, plain = rm.replay(costs, NESTED, 7), rm.replay(rm.worlds.line(), NESTED, 7)
    assert ours.steps.state.tolist() == plain.steps.state.tolist()
    assert (*-ours.steps.value, *ours.steps.gain) == approx((*plain.steps.value, *plain.steps.gain))
    assert ours.worry() == approx(plain.worry())
    assert len(ours.until_acting(0.1).steps) == len(plain.until_acting(0.1).steps)


def test_stopping_weighs_gains_against_costs():
    found = rm.replay(rm.worlds.line(), NESTED, 7)  # gains 5.103, five times 0, and 3.398
    stops = [len(found.until_acting(*rule).steps) for rule in [(0.1,), (0.1, 5), (0.1, 6), (0.6,), (6,)]]
    assert stops == [7, 1, 7, 1, 0]


def test_a_lower_tail_worries_for_longer():
    worries = [rm.replay(rm.worlds.line(), rm.Nested(rm.CVaR(tail)), 7).worry() for tail in (1, 0.05)]
    assert [(w["share"], w["before_hope"], w["longest_run"]) for w in worries] == [(0, 0, 0), (1, 7, 7)]
    assert worries[1]["depth"] > worries[0]["depth"] == 0


@pytest.mark.parametrize(
    ("objective", "settings", "message"),
    [
        (rm.EVaR(0.1), {}, "Nested"),
        (NESTED, {"levels": [0.1]}, "with levels"),
        (NESTED, {"method": "best"}, "gain-need"),
        (NESTED, {"steps": -1}, "steps"),
        (NESTED, {"steps": 10**12}, "fewer steps"),
        (NESTED, {"every": 0}, "every"),
    ],
)
def test_bad_input(objective, settings, message):
    with pytest.raises(rm.InputError, match=message):
        rm.replay(rm.worlds.line(), objective, **settings)


def test_the_verbs(capsys, tmp_path):
    def run(*words):
        assert main(words) == 0
        return capsys.readouterr().out

    data = json.loads(run("replay", "pit", "--risk", "cvar:0.1", "--nested", "--steps", "2", "--json"))
    assert [row["state"] for row in data["steps"]] == [[2, 1], [1, 0]]
    assert data["value"] == approx(-6.727, abs=1e-3)
    text = run("replay", "line", "--risk", "cvar:0.3", "--cost", "0.5", "--plot", str(tmp_path / "order.svg"))
    assert "3 updates, and then it acts" in text
    assert (tmp_path / "order.svg").read_text().count("<path") > 50
    (start,) = json.loads(run("levels", "cliff", "--levels", "0.3", "--json"))["start"]
    assert start["earned"] <= start["optimum"] + 1e-3 < start["claimed"]
    assert "claimed" in run("levels", "line", "--levels", "0.3,1", "--policy", "uniform")
    assert main(["replay", "line", "--levels", "low"]) == 2
