"""Saved policies and results."""

import enum
import json
import os
import random
import subprocess
import sys
import zipfile
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import riskmdp as rm
from riskmdp.cli import main
from riskmdp.io.rules import read_rules
from riskmdp.policies.modes import Draws, Modes
from riskmdp.policies.stepping import Decisions

VERSION_1 = Path(__file__).parent / "data" / "version-1.riskmdp"


def detour():
    """A toll of 0 or 10, then a sure cost of 4 or a gamble. CVaR(0.25) gambles only after the high toll."""
    rows = [
        ("gate", "pay", (0, 1), 0.5, 0),
        ("gate", "pay", (0, 1), 0.5, 10),
        ((0, 1), "=safe", "home", 1, 4),
        ((0, 1), "bet", "home", 0.9, 0),
        ((0, 1), "bet", "home", 0.1, 12),
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "cost"])
    return rm.MDP.from_table(table, horizon=2, terminal=["home"], start="gate")


def second_actions(policy):
    agent = policy.agent(seed=0)
    return [agent.start("gate") and agent.step(toll, (0, 1)) for toll in (0, 10)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.riskmdp"


@pytest.fixture
def again(path):
    def again(solved):
        rm.save(solved, path)
        return rm.load(path)

    return again


def test_a_file_of_version_1_still_loads():
    result = rm.load(VERSION_1, model=detour())
    assert (result.objective, result.value) == (rm.CVaR(0.25), pytest.approx((0.05 * 22 + 0.2 * 10) / 0.25))
    assert second_actions(result.policy) == ["=safe", "bet"]


def slides_under_a_limit():
    mdp = rm.worlds.slides()
    return mdp, rm.solve(mdp, rm.Mean(), subject_to=[rm.AtLeast(rm.Entropic(1), 2.2, of="utility")])


@pytest.mark.parametrize(
    "make",
    [
        lambda: (mdp := detour(), rm.solve(mdp, rm.CVaR(0.25))),
        lambda: (mdp := rm.worlds.cliff(), rm.solve(mdp, rm.Nested(rm.CVaR(0.3)))),
        lambda: (mdp := rm.worlds.line(horizon=4), rm.evaluate(mdp, "uniform", rm.Mean())),
        lambda: (mdp := rm.worlds.line(), rm.solve(mdp, rm.Entropic(0.5))),
        lambda: (mdp := rm.worlds.line(), rm.evaluate(mdp, rm.risk_levels(mdp, [0, 0.3, 1]).policy(0.3), rm.Mean())),
        slides_under_a_limit,
    ],
)
def test_a_result_comes_back_whole(make, again, path):
    mdp, result = make()
    loaded = again(result)
    assert (type(loaded), repr(loaded), loaded.bounds, loaded.start) == (
        type(result),
        repr(result),
        result.bounds,
        result.start,
    )
    if result.values is not None:
        pd.testing.assert_series_equal(loaded.values, result.values)
    assert loaded.policy.table().to_numpy().tolist() == result.policy.table().to_numpy().tolist()
    returns = [rm.simulate(mdp, policy, episodes=50, seed=0).returns for policy in (loaded.policy, result.policy)]
    assert np.array_equal(*returns)
    assert isinstance(rm.load(path, model=mdp), rm.Result)


@dataclass(frozen=True, eq=False)
class Toll(Modes):
    dear: float
    names: tuple[str, ...]

    def begin(self, state):
        return Draws.certain(np.zeros_like(state))

    def after(self, seen):
        return Draws.certain((seen.signals["cost"] >= self.dear).astype(np.int64))

    def meaning(self, mode):
        return {"toll": np.array(self.names)[mode]}


@dataclass(frozen=True, eq=False)
class Annotated(rm.Result):
    notes: pd.DataFrame


def test_a_users_own_memory_and_result(again):
    mdp = detour()
    base = rm.solve(mdp, rm.Mean())
    decisions = Decisions.of([0, 2, 1, -1], first_piece=[0, 1, 3, 4], edge=[-np.inf, -np.inf, 1, -np.inf])
    policy = replace(base.policy, decisions=decisions, horizon=None, memory=Toll(5, ("low", "high")))
    notes = pd.DataFrame({"limit": [rm.AtMost(rm.Mean(), 1), None], "price": [np.inf, 0.5], "by": ["a", "b"]})
    loaded = again(Annotated(**{f.name: getattr(base, f.name) for f in fields(base)} | {"policy": policy}, notes=notes))
    assert second_actions(loaded.policy) == ["bet", "=safe"]
    assert loaded.notes.to_numpy().tolist() == notes.to_numpy().tolist()


def test_an_objective_that_holds_a_function_is_kept_as_text(again):
    result = replace(rm.solve(detour(), rm.Mean()), objective=rm.Nested(rm.OCE(lambda x: min(x, 2 * x))))
    assert repr(again(result).objective) == "Nested(OCE(<lambda>))"


class Light(enum.Enum):
    RED = 1


def one_step(state, action):
    mdp = rm.MDP.from_function(lambda s, a: [(1, "end", 1, True)], start=state, actions=[action], discount=0.5)
    return rm.solve(mdp, rm.Mean())


@pytest.mark.parametrize("state", [Light.RED, (Light.RED, 2), frozenset("abc"), None, 2.5, "007", 10**30, b"\xff"])
def test_any_state_is_known_again(again, state):
    assert again(one_step(state, (1, "go"))).policy.agent().start(state) == (1, "go")


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_text("old")
    for solved, cause in (
        (one_step(0, Light.RED), "action <Light.RED"),
        (one_step(object(), 0), "how it prints"),
        ({"gate": "pay"}, "not a dict"),
    ):
        with pytest.raises(rm.InputError, match=cause):
            rm.save(solved, path)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_an_interrupted_write_leaves_the_old_file(path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    path.write_text("old")
    monkeypatch.setattr(zipfile.ZipFile, "open", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rm.save(rm.load(VERSION_1), path)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_another_model_and_an_unknown_state_are_refused():
    with pytest.raises(rm.InputError, match="was made for the model with fingerprint"):
        rm.load(VERSION_1, model=rm.worlds.line())
    with pytest.raises(rm.InputError, match=r"Unknown state 'moat'.*'gate'"):
        rm.load(VERSION_1).policy.agent().start("moat")


def test_a_new_process_acts_without_compiling(path, tmp_path):
    mdp, result = slides_under_a_limit()
    rm.save(result, path)
    state = next(iter(mdp.start))
    script = f"""if True:
        import riskmdp as rm
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            budgeted, limited = (rm.load(file).policy.agent(0) for file in {[str(VERSION_1), str(path)]})
            print(budgeted.start("gate"), budgeted.step(0, (0, 1)), limited.start({state}))
            limited.step(0, {state}, utility=0)
        print(len(compiled.buffer))
    """
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    printed = subprocess.run([sys.executable, "-c", script], env=fresh, capture_output=True, text=True)
    assert printed.stdout.split() == ["pay", "=safe", str(result.policy.agent(0).start(state)), "0"], printed.stderr


def rewritten(path, change):
    with zipfile.ZipFile(VERSION_1) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {"manifest.json": json.dumps(manifest), **members}.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest, _: manifest.update(version=2), "version 2.*Upgrade"),
        (lambda manifest, _: manifest["content"].update({"class": "pathlib.Path"}), "'pathlib.Path', which is not def"),
        (lambda manifest, _: manifest.update(content=3), "damaged"),
        (lambda _, members: members.popitem(), "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(path, change, cause):
    with pytest.raises(rm.InputError, match=cause):
        rm.load(rewritten(path, change))


def test_damaged_bytes_are_refused_or_harmless(path):
    whole, chance, refused = VERSION_1.read_bytes(), random.Random(0), 0
    expected = rm.load(VERSION_1)
    for _ in range(600):
        at, size = chance.randrange(len(whole)), chance.choice([1, 1, 4, 50, len(whole)])
        path.write_bytes(whole[:at] + chance.randbytes(min(size, 50)) * chance.choice([0, 1, 1]) + whole[at + size :])
        try:
            loaded = rm.load(path)
        except rm.InputError:
            refused += 1
        else:
            assert loaded.bounds == expected.bounds
            assert loaded.policy.table().equals(expected.policy.table())
    assert refused > 400


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


def test_edited_contents_are_refused_or_safe_to_play(path):
    chance, mdp, played = random.Random(1), detour(), 0

    def change(manifest, members):
        if chance.random() < 0.3:
            name = chance.choice([name for name, data in members.items() if data])
            at = chance.randrange(len(members[name]))
            members[name] = members[name][:at] + chance.randbytes(1) + members[name][at + 1 :]
            return
        (node, key), (other, other_key) = chance.sample(list(places(manifest)), 2)
        odd = [None, True, -1, 0, 2, 0.5, 10**30, "", "Budget", "<f8", [], [[]], {}]
        node[key] = chance.choice([*odd, *[json.loads(json.dumps(other[other_key]))] * 5])

    for _ in range(500):
        try:
            loaded = rm.load(rewritten(path, change))
            assert str(loaded)
            second_actions(loaded.policy)
            assert len(rm.simulate(mdp, loaded.policy, episodes=5, seed=0).returns) == 5
            played += 1
        except rm.InputError:
            pass
    assert 10 < played < 250


def test_an_exported_table_keeps_text_as_text_and_reads_back(tmp_path):
    mdp = detour()
    rm.solve(mdp, rm.Nested(rm.CVaR(0.1))).policy.export(tmp_path / "rules.csv")
    assert '1,"0,1",\'=safe' in (tmp_path / "rules.csv").read_text().splitlines()
    assert rm.evaluate(mdp, read_rules(tmp_path / "rules.csv"), rm.Mean()).value == pytest.approx(9)


def test_the_command_line_saves_exports_and_evaluates(tmp_path, path, capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    solved = run("solve", "cliff", "--risk", "cvar:0.3", "--nested", "--save", path)
    assert run("evaluate", "cliff", "--risk", "nested:cvar:0.3", "--policy", path)["value"] == pytest.approx(
        solved["value"], abs=1e-5
    )
    assert len(run("export", path)["policy"]) == len(solved["policy"])
    assert main(["export", str(path), "--out", str(path)]) == 2
    run("export", VERSION_1, "--out", tmp_path / "rules.csv")
    table = pd.read_csv(tmp_path / "rules.csv").query("step == 1 and state == '0,1'")
    left = table.opening_budget  # after a toll of 0
    assert table.action[(table.budget_from < left) & (left <= table.budget_to)].tolist() == ["'=safe"]


@pytest.mark.parametrize("states", [pd.date_range("2020", periods=2), pd.interval_range(0, 2)])
def test_dates_and_bins_are_known_again(tmp_path, states):
    table = {"state": states, "action": ["a", "b"], "next_state": states, "probability": 1, "reward": 1}
    rm.solve(rm.MDP.from_table(table, discount=0.5), rm.Mean()).save(tmp_path / "saved")
    assert rm.load(tmp_path / "saved").policy[states[1]] == "b"


def test_a_constrained_result_from_before_totals_had_windows_still_acts():
    saved, mdp = rm.load(VERSION_1.with_stem("version-1-constrained")), rm.worlds.slides()
    assert rm.evaluate(mdp, saved.policy, rm.Mean()).value == pytest.approx(2.1189, abs=1e-3)
    assert rm.evaluate(mdp, saved.policy, rm.CVaR(0.2), of="utility").value == pytest.approx(1.8, abs=1e-3)
