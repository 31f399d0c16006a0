"""Fitting simulated participants: speed, recovery of the tail, and confusion between models."""

import time
from functools import partial

import problems
from harness import Row, timed

import riskmdp as rm
from riskmdp import fitting

PLANNERS = ("neutral", "nested", "precommitted", "fixed", "anxious")
AGENTS = {"tail": (0.1, 1), "inverse_temperature": 3, "lapse": 0}


def timed_fit(cohort, task, model):
    """Seconds for a fit with intervals, and its table. No participant may fit much worse than their true parameters."""
    by_participant = [trials for _, trials in cohort.trials.groupby("participant")]
    rm.fit(by_participant[0], task, model)
    began = time.perf_counter()
    table = rm.fit(cohort.trials, task, model).participants
    seconds = time.perf_counter() - began
    assert (table["error"] == "").all()
    for i, trials in enumerate(by_participant[:100]):
        assert table["log_likelihood"][i] > fitting.Likelihood(trials, task, model)(cohort.participants.iloc[i]) - 0.5
    return seconds, table


def recovery(name, cohort, table, correlation=None, coverage=None):
    true = cohort.participants["tail"]
    covered = true.between(table["tail_low"], table["tail_high"]).mean()
    note = f"identified in {table['tail_identified'].mean():.0%}"
    yield Row(f"{name}: correlation of tails", true.corr(table["tail"]), "", at_least=correlation, note=note)
    yield Row(f"{name}: coverage of 95% intervals", 100 * covered, "%", at_least=coverage)


def confusion(name, table):
    for model, shares in table.iterrows():
        others = ", ".join(f"{other} {share:.0%}" for other, share in shares.drop(model).items() if share)
        yield Row(f"{name}: {model} agents best fitted by their own model", 100 * shares[model], "%", note=others)


def run(bench):
    line, navigation = rm.worlds.line(), rm.worlds.navigation()
    for model in PLANNERS:
        agents = {name: AGENTS[name] for name in AGENTS if (name, model) != ("tail", "neutral")}
        cohort = fitting.simulate(line, model, participants=100, parameters=agents, random_starts=True)
        seconds, table = timed_fit(cohort, line, model)
        yield Row(f"Line, {model}: 100 participants of 500 choices", seconds, "s", at_most=10)
        if model != "neutral":
            yield from recovery(f"Line, {model}", cohort, table, *((0.95, 90) if model == "nested" else ()))

    for side in (10, 32, 100):
        task = problems.pit_grid(side, 0.9)
        cohort = fitting.simulate(task, participants=3, random_starts=True)
        seconds = timed(partial(rm.fit, cohort.trials, task), once=True)[0]
        yield Row(f"A {side} x {side} grid, nested: 3 participants", seconds, "s")

    cohort = fitting.simulate("two-step", participants=800)
    seconds, table = timed_fit(cohort, "two-step", "cvar")
    yield Row("Two-step, cvar: 800 participants of 200 trials, ten starts", seconds, "s", at_most=300)
    yield from recovery("Two-step, cvar", cohort, table)
    yield from confusion("Two-step", fitting.confusion("two-step", participants=100).table)

    for model in PLANNERS[1:]:
        cohort = fitting.simulate(navigation, model, participants=50, parameters=AGENTS, random_starts=True)
        yield from recovery(f"Navigation, {model}", cohort, rm.fit(cohort.trials, navigation, model).participants)
    table = fitting.confusion(navigation, participants=30, parameters=AGENTS, random_starts=True).table
    yield from confusion("Navigation", table)
