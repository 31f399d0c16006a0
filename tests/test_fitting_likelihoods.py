"""The likelihoods, against cases worked out here with none of the library's kernels."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import riskmdp as rm
from riskmdp.fitting import Likelihood, simulate
from riskmdp.fitting.twostep.mixture import mixture_cvar, normal_quantile
from riskmdp.planning.levels.plan import LEVELS, plan

COLUMNS = ["participant", "episode", "step", "state", "action", "next_state", "reward"]
CHOICE = {"inverse_temperature": 1.7, "lapse": 0.06, "stickiness": 0.4}


def random_task(seed, horizon=3, discount=0.9):
    """Ragged actions, outcomes that share a next state, and some that end the episode."""
    random = np.random.default_rng(seed)
    rows = [
        (state, action, random.integers(3), chance, random.normal(), random.random() < 0.15)
        for state in range(3)
        for action in "abc"[: 3 - state % 2]
        for chance in random.dirichlet([2, 2, 2])
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward", "terminal"])
    return table, rm.MDP.from_table(table, horizon=horizon, discount=discount)


def worst_share(values, masses, tail):
    """The mean of the worst share, and the mass that each value puts in it."""
    order = np.argsort(values, kind="stable")
    taken = np.empty(len(values))
    taken[order] = np.diff(np.minimum(np.cumsum(np.array(masses)[order]), tail), prepend=0)
    return taken @ values / tail, taken


def by_hand(table, trials, model, tail=1.0, raising=1.0, lowering=1.0, horizon=3, discount=0.9):
    """The log likelihood, and the level at each trial."""
    outcomes = {key: list(rows.itertuples()) for key, rows in table.groupby(["state", "action"])}
    grid = np.union1d(LEVELS, [tail]) if model == "fixed" else LEVELS

    def actions(state):
        return [action for own, action in outcomes if own == state]

    @cache
    def value(step, state, level):
        if step == horizon:
            return 0.0
        best = max(actions(state), key=lambda a: backup(step, state, a, tail if model == "fixed" else level)[0])
        return backup(step, state, best, level)[0]

    @cache
    def backup(step, state, action, level):
        rows = outcomes[state, action]

        def after(row, level):
            return row.reward + (0 if row.terminal else discount * value(step + 1, row.next_state, level))

        if level == 0:
            return min(after(row, 0) for row in rows), np.zeros(len(rows))
        if model in ("neutral", "nested"):
            return worst_share([after(row, level) for row in rows], [row.probability for row in rows], level)[0], None
        slopes = [np.diff([y * after(row, y) for y in grid]) / np.diff(grid) for row in rows]
        chances = np.array([row.probability for row in rows])
        mean, taken = worst_share(np.ravel(slopes), np.outer(chances, np.diff(grid)).ravel(), level)
        return mean, np.minimum(taken.reshape(len(rows), -1).sum(axis=1) / chances, 1)

    total, previous, levels = 0.0, None, []
    for trial in trials.itertuples():
        level = tail if trial.step == 0 else level  # noqa: F821
        levels.append(level)
        step = 0 if horizon > 10 else trial.step
        weights = {
            a: math.exp(1.7 * backup(step, trial.state, a, level)[0] + 0.4 * (a == previous))
            for a in actions(trial.state)
        }
        total += math.log(0.94 * weights[trial.action] / sum(weights.values()) + 0.06 / len(weights))
        previous = trial.action
        if model in ("precommitted", "anxious"):
            came = [row.reward for row in outcomes[trial.state, trial.action]].index(trial.reward)
            proposed = backup(step, trial.state, trial.action, level)[1][came]
            level += (raising if proposed > level else lowering) * (proposed - level)
    return total, levels


def test_a_gamble_against_a_sure_thing():
    rows = [("s", "sure", "s", 1, 1), ("s", "gamble", "s", 0.2, -4), ("s", "gamble", "s", 0.8, 4)]
    task = rm.MDP.from_table(pd.DataFrame(rows, columns=[*COLUMNS[3:6], "probability", "reward"]), horizon=1)
    trials = pd.DataFrame([(1, 1, 1, "s", "gamble", "s", 4), (1, 2, 1, "s", "sure", "s", 1)], columns=COLUMNS)
    gambles = 0.9 / (1 + math.exp(2 * (1 - 0.8))) + 0.05  # the gamble's worst half has mean 0.8
    for model in ("nested", "precommitted", "fixed"):
        found = Likelihood(trials, task, model)(tail=0.5, inverse_temperature=2, lapse=0.1)
        assert found == pytest.approx(math.log(gambles * (1 - gambles)), abs=1e-12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("model", "risk"),
    [
        ("neutral", {}),
        ("nested", {"tail": 0.37}),
        ("precommitted", {"tail": 0.55}),
        ("fixed", {"tail": 0.37}),
        ("anxious", {"tail": 0.55, "raising": 0.3, "lowering": 0.8}),
    ],
)
def test_planning_models(model, risk, seed):
    table, task = random_task(seed)
    careless = {"inverse_temperature": 0.3}  # so that most choices are not the best
    trials = simulate(task, "neutral", participants=1, trials=60, parameters=careless, seed=seed).trials
    expected, levels = by_hand(table, trials, model, **risk)
    assert Likelihood(trials, task, model, stickiness=True)(**risk, **CHOICE) == pytest.approx(expected, abs=1e-8)
    by_trial = rm.fit(trials, task, model, hold=risk | CHOICE).trials
    assert np.log(by_trial["probability"]).sum() == pytest.approx(expected, abs=1e-8)
    assert by_trial["level"].tolist() == pytest.approx(levels, abs=1e-9)
    assert by_trial[["p_a", "p_b", "p_c"]].sum(axis=1).tolist() == pytest.approx([1] * 60)


@pytest.mark.parametrize("model", ["nested", "precommitted"])
def test_without_a_horizon(model):
    table, task = random_task(7, horizon=None, discount=0.5)
    trials = simulate(task, model, participants=1, trials=40, steps=4).trials
    expected = by_hand(table, trials, model, 0.6, horizon=30, discount=0.5)[0]
    assert Likelihood(trials, task, model, stickiness=True)(tail=0.6, **CHOICE) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("world", [rm.worlds.line, rm.worlds.navigation])
def test_the_hidden_level_is_the_planners(world):
    task, held = world(), {"tail": 0.3, "raising": 0.7, "lowering": 1, "inverse_temperature": 1, "lapse": 0.1}
    trials = simulate(task, "anxious", participants=1, parameters=held).trials
    fitted = rm.fit(trials, task, "anxious", hold=held).trials
    planned, graph = plan(task.process, relative=1e-10), task.process.graph
    for trial in fitted.itertuples():
        row = graph.first_row[task.state_labels.code(trial.state)] + task.actions(trial.state).index(trial.action)
        row = np.array([row])
        assert planned.scores(trial.step, row, trial.level)[0] == pytest.approx(trial.value, abs=1e-6)
        proposed = planned.next_levels(trial.step, row, trial.level)
        moved = trial.level + np.where(proposed > trial.level, 0.7, 1) * (proposed - trial.level)
        assert np.abs(moved - trial.next_level).min() < 1e-6


@pytest.mark.parametrize("model", ["nested", "precommitted", "fixed"])
def test_costs_and_outcomes_by_step(model):
    table, task = random_task(1)
    trials = simulate(task, model, participants=1, trials=50).trials
    by_step = pd.concat([table.assign(step=step + 1, cost=-table["reward"]) for step in range(3)])
    in_costs = rm.MDP.from_table(by_step.drop(columns="reward"), horizon=3, discount=0.9)
    paying = trials.assign(cost=-trials["reward"], step=trials["step"] + 1).drop(columns="reward")
    one, other = (rm.fit(*given, model, hold={"tail": 0.4, **CHOICE}) for given in ((trials, task), (paying, in_costs)))
    assert other.trials["probability"].tolist() == pytest.approx(one.trials["probability"].tolist())
    assert other.trials["value"].tolist() == pytest.approx((-one.trials["value"]).tolist())


def test_a_very_unlikely_choice_keeps_its_exact_log():
    rows = [("s", "good", "s", 1, 1), ("s", "bad", "s", 1, 0)]
    task = rm.MDP.from_table(pd.DataFrame(rows, columns=[*COLUMNS[3:6], "probability", "reward"]), horizon=1)
    trials = pd.DataFrame([(1, 1, 1, "s", "bad", "s", 0)], columns=COLUMNS)
    assert Likelihood(trials, task, "neutral")([5000, 0]) == pytest.approx(-5000)


def integrated_cvar(weights, means, spreads, tail):
    if tail == 1:
        return np.dot(weights, means)
    edge = optimize.brentq(lambda x: np.dot(weights, stats.norm.cdf(x, means, spreads)) - tail, -9, 9, xtol=1e-14)

    def moment(mean, spread):
        top = np.clip((edge - mean) / spread, -12, 12)
        return integrate.quad(lambda z: (mean + spread * z) * math.exp(-z * z / 2), -12, top)[0]

    return np.dot(weights, list(map(moment, means, spreads))) / tail / math.sqrt(2 * math.pi)


@pytest.mark.parametrize("seed", range(20))
def test_the_mixtures_cvar_is_exact(seed):
    random = np.random.default_rng(seed)
    means, spreads = random.random(2), 10 ** random.uniform(-2, -0.5, 2)
    tail = random.choice([0.001, 0.1, 0.3, 0.7, 0.999, random.random()])
    found = mixture_cvar(0.7, means[0], spreads[0], means[1], spreads[1], tail, normal_quantile(tail))[0]
    assert found == pytest.approx(integrated_cvar([0.7, 0.3], means, spreads, tail), abs=1e-9)


@pytest.mark.parametrize(("model", "risk"), [("cvar", {"tail": 0.3, "diffusion": 0.02}), ("mean", {})])
def test_two_step_models(model, risk):
    played = [(1, 2, 1), (1, 3, 0), (2, 3, 1), (2, 1, 0), (1, 2, 1), (2, 4, 0), (2, 3, 1), (1, 1, 1)]
    tail, diffusion, rate = risk.get("tail", 1), risk.get("diffusion", 0.05), 0.4
    mean, variance = np.full(6, 0.5), np.full(6, 0.01)
    total, previous = 0, None
    for first, second, reward in played:
        worth = mean - np.sqrt(variance) * stats.norm.pdf(stats.norm.ppf(tail)) / tail
        best = [2 + worth[2:4].argmax(), 4 + worth[4:].argmax()]
        planned = [integrated_cvar(w, mean[best], np.sqrt(variance[best]), tail) for w in ([0.7, 0.3], [0.3, 0.7])]
        pulls = np.exp([6 * planned[i] + 2 * worth[i] + 0.8 * (previous == i + 1) for i in range(2)])
        later = np.exp(4 * (worth[2:4] if second < 3 else worth[4:]))
        total += math.log(pulls[first - 1] / pulls.sum() * later[(second - 1) % 2] / later.sum())
        chosen, previous = np.isin(range(6), [first - 1, second + 1]), first
        mean = mean + rate * (np.where(chosen, reward, 0.5) - mean)
        variance = (1 - diffusion / 0.1) * variance + diffusion - rate * variance * chosen
    trials = pd.DataFrame(played, columns=["level1_choice", "level2_choice", "reward"]).assign(subjID="a")
    point = {"second_stage_weight": 4, "model_based_weight": 6, "model_free_weight": 2, "stickiness": 0.8}
    point |= {"learning_rate": rate, **risk}
    assert Likelihood(trials, "two-step", model)(point) == pytest.approx(total, abs=1e-8)
    by_trial = rm.fit(trials, "two-step", model, hold=point).trials
    assert np.log(by_trial[["probability1", "probability2"]]).sum().sum() == pytest.approx(total, abs=1e-8)
