"""Tables of trials as people have them, in Python and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import riskmdp as rm
from riskmdp.cli import main
from riskmdp.fitting import FitWarning, Likelihood, simulate

LINE, NAVIGATION = rm.worlds.line(), rm.worlds.navigation(horizon=10)
AGENT = {"tail": 0.4, "inverse_temperature": 2, "lapse": 0.05, "stickiness": 0.3}


def score(trials, task=LINE, model="precommitted", **reading):
    return Likelihood(trials, task, model, stickiness=True, **reading)(AGENT)


@pytest.fixture(scope="module")
def trials():
    return simulate(LINE, participants=2, trials=60, steps=5).trials


@pytest.fixture(scope="module")
def two_step():
    return simulate("two-step", participants=2, trials=60).trials


def changed(table, row, **cells):
    table = table.astype(dict.fromkeys(cells, object))
    table.loc[row, list(cells)] = list(cells.values())
    return table


@pytest.mark.parametrize(
    "variant",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(step=table["step"] + 1, episode=(table["episode"] + 5).astype(str)),
        lambda table: table.drop(columns="reward"),
        lambda table: table.assign(next_state=None),
        lambda table: table.assign(
            state=table["state"].astype(float), next_state=table["next_state"].map("{}.0".format)
        ),
        lambda table: table.rename(columns={"participant": "subjID", "next_state": "Next State", "action": "choice"}),
        lambda table: table.to_dict("list"),
    ],
)
def test_the_same_trials_in_another_form(trials, variant):
    assert score(variant(trials)) == pytest.approx(score(trials))


def test_names_for_the_end_of_an_episode():
    played = simulate(NAVIGATION, participants=1, trials=60).trials
    ended = played.assign(next_state=played["next_state"].mask(played["reward"] != 0, "end"))
    assert score(ended, NAVIGATION) == score(played, NAVIGATION)
    lava = {"participant": [1], "episode": 1, "step": 1, "state": 1, "action": "stay", "next_state": -1}
    assert score(lava) == pytest.approx(np.log(1 / 3))


def test_files_and_mapped_names(tmp_path):
    played = simulate(NAVIGATION, participants=2, trials=40).trials
    played.rename(columns={"participant": "who"}).to_csv(path := tmp_path / "trials.csv", sep=";")
    assert score(path, NAVIGATION, columns={"participant": "who"}) == pytest.approx(score(played, NAVIGATION))
    with pytest.raises(rm.InputError, match=r"no column for 'participant'.*'who'"):
        score(path, NAVIGATION)


@pytest.mark.parametrize(("mark", "reading"), [(None, {}), ("NA", {}), (-1, {"missed": -1})])
def test_missed_responses_are_skipped_and_counted(trials, mark, reading):
    gappy = changed(trials, [2, 5], action=mark, next_state=None, reward=np.nan)
    assert score(gappy, **reading) == pytest.approx(score(trials.drop(index=[2, 5])))
    found = rm.fit(gappy, LINE, **reading)
    assert found.participants[["choices", "missed"]].to_numpy().tolist() == [[58, 2], [60, 0]]
    assert np.flatnonzero(found.trials["probability"].isna()).tolist() == [2, 5]


def test_someone_who_never_answered(trials):
    with pytest.warns(FitWarning, match="no choice to fit"):
        found = rm.fit(changed(trials, trials.index[:60], action=None), LINE, "precommitted")
    assert found.participants["tail"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"next_state": 9}, r"cannot make the transition in row 0 \(state 5.*leads to 4, 5, 6, never to 9"),
        ({"reward": 7}, r"cannot make the transition in row 0 .*reward is 0, not 7"),
        ({"state": 12}, "state 12 in row 0 is not in the task"),
        ({"action": "up"}, "action 'up' in row 0 is not open in state 5"),
        ({"step": 1}, "row 0 and row 1 have the same participant, episode and step"),
        ({"step": 0.5}, "step in row 0 is 0.5"),
        ({"participant": None}, "participant in row 0 is empty"),
    ],
)
def test_a_bad_row_is_named(trials, cells, message):
    with pytest.raises(rm.InputError, match=message):
        rm.fit(changed(trials, 0, **cells), LINE)


def test_a_hidden_level_needs_an_unbroken_episode(trials):
    with pytest.raises(rm.InputError, match="but the next step, in row 1, begins in"):
        score(changed(trials, 0, next_state=5 if trials["next_state"][0] != 5 else 4))
    with pytest.raises(rm.InputError, match="past the task's horizon of 3"):
        score(trials, rm.worlds.line(horizon=3))


def test_conditions_with_their_own_tasks():
    tasks = {"far": LINE, "near": rm.worlds.line(discount=0.5)}
    played = simulate(tasks, participants=2, trials=50).trials
    apart = [score(played[played["condition"] == name], task) for name, task in tasks.items()]
    assert score(played, tasks) == pytest.approx(sum(apart), abs=1e-6)
    assert rm.fit(played, tasks).participants["condition"].tolist() == ["far", "near"] * 2
    assert rm.fit(played, tasks, by_condition=False).participants["choices"].tolist() == [100, 100]


def test_hbayesdm_files(two_step, tmp_path):
    path = tmp_path / "ts.txt"
    gappy = changed(two_step, 3, level2_choice="NA", reward="NA").rename(columns={"participant": "subjID"})
    gappy.to_csv(path, sep="\t", index=False)
    found, clean = (rm.fit(given, "two-step", "mean").participants for given in (path, two_step.drop(index=3)))
    assert found["missed"].tolist() == [1, 0] and found["choices"].tolist() == [118, 120]
    assert found["bic"].tolist() == clean["bic"].tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: changed(table, 4, level1_choice=0), "level1_choice in row 4 is 0"),
        (lambda table: changed(table, 4, reward=-1), "reward in row 4 is -1"),
        (lambda table: table.assign(level2_choice=1 + table["level2_choice"] % 2), "only ever 1 or 2"),
        (lambda table: table.assign(condition=table["trial"] % 2), "row 2 returns to an earlier condition"),
    ],
)
def test_two_step_codes(two_step, spoil, message):
    with pytest.raises(rm.InputError, match=message):
        rm.fit(spoil(two_step), "two-step")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "cvar"}, "no model 'cvar' for this task"),
        ({"task": "line"}, "must be an MDP"),
        ({"hold": {"alpha": 1}}, "no parameter 'alpha'"),
        ({"bounds": {"tail": (0.5, 2)}}, "tail must be a number from 0 to 1"),
        ({"confidence": 95}, "Write 95% as 0.95"),
        ({"shrink": True}, "at least 3 participants"),
        ({"workers": 0}, "workers"),
    ],
)
def test_bad_settings(trials, given, message):
    with pytest.raises(rm.InputError, match=message):
        rm.fit(trials, **{"task": LINE} | given)


def test_the_command_line_from_recovery_to_a_fit(tmp_path, capsys):
    task = ["--task", "navigation", "--horizon", "10", "--model", "nested,neutral", "--hold", "lapse=0.02"]
    cohort = ["--participants", "3", "--trials", "80", "--parameter", "tail=0.1:0.5"]
    assert main(["recover", *task, *cohort, "--out", str(tmp_path)]) == 0
    assert "Share that each model fits best" in capsys.readouterr().out
    assert main(["fit", str(tmp_path / "simulated_nested.csv"), *task, "--out", str(tmp_path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    recovered, written = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("recovered", "fit_participants"))
    assert [row["tail"] for row in printed["participants"]] == pytest.approx(written["tail"].tolist())
    assert written["tail"][:3].tolist() == pytest.approx(recovered["tail"][:3].tolist())
    assert len(pd.read_csv(tmp_path / "fit_regressors.csv")) == 2 * 3 * 80


def test_the_command_line_keeps_the_trials_safe(trials, tmp_path, capsys):
    changed(trials, 1, next_state=9).to_csv(path := tmp_path / "fit_participants.csv", index=False)
    assert main(["fit", str(path), "--task", "line", "--out", str(tmp_path)]) == 2
    assert "would destroy" in capsys.readouterr().err
    assert main(["fit", str(path), "--task", "line"]) == 2
    assert "transition in line 3" in capsys.readouterr().err


def test_a_held_lapse_counts_in_the_likelihood(trials):
    agent = {"tail": 0.4, "inverse_temperature": 2}
    assert Likelihood(trials, LINE, hold={"lapse": 0.2})(agent) == Likelihood(trials, LINE)(agent, lapse=0.2)


def test_names_that_differ_by_a_prime_are_two_columns(trials):
    primed = trials.rename(columns={"state": "s", "next_state": "s'"})
    assert score(primed, columns={"state": "s", "next_state": "s'"}) == score(trials)


def test_marks_on_a_name_do_not_hide_its_column(trials):
    marked = trials.rename(columns={"participant": "Participant #", "state": "State:"})
    assert score(marked) == score(trials)


def test_the_last_action_carries_over_in_the_order_played(trials):
    episode, second = trials["episode"], trials["participant"] == 2
    counterbalanced = trials.assign(episode=episode.where(~second, 99 - episode).map("block {}".format))
    assert score(counterbalanced) == pytest.approx(score(trials))
    interleaved = trials.assign(condition=episode % 2)
    in_blocks = trials.assign(episode=episode % 6, condition=(episode // 6 + second) % 3)
    for table in (interleaved, in_blocks):
        found = rm.fit(table, LINE, stickiness=True, hold=AGENT, by_condition=False, confidence=None)
        assert found.participants["log_likelihood"].sum() == pytest.approx(score(trials, model="nested"))
