"""Learning under a limit on risk: the paper's result, the default learner against it, and the time of each."""

from functools import partial

import joblib
import numpy as np
import pandas as pd
import problems
from harness import Row, timed

import riskmdp as rm

EPISODES, LONG_RUN = 15_000, 100_000
UNTUNED_WORLDS = range(1000, 1010)
SLIDES = rm.worlds.slides()
LIMITS = [rm.AtLeast(rm.Entropic(aversion), 2.2, of="utility") for aversion in (0.01, 1)]


def grid(random):
    """The slides' world with other tables, and a side of 4 to 6."""
    side = int(random.integers(4, 7))
    rows = []
    for row, column in np.ndindex(side, side):
        reward, utility = random.beta(1, 2, 2).round(1)
        success = round(random.uniform(0.55, 1), 2)
        moves = {"right": (row, column + 1), "down": (row + 1, column)}
        inside = [cell for cell in moves.values() if max(cell) < side] or [(row, column)]
        for action, aim in moves.items():
            for cell in inside:
                chance = 1 if len(inside) == 1 else success if cell == aim else 1 - success
                rows.append(((row, column), action, cell, chance, reward, utility))
    return rows, 2 * side - 1


def web(random):
    """States that recur, three actions with three outcomes each, and rewards and utilities that are random."""
    size = int(random.integers(5, 11))
    rows = []
    for state, action in np.ndindex(size, 3):
        lean = random.uniform(0.2, 0.8)
        for chance in random.dirichlet(np.ones(3)):
            reward, utility = random.beta([3 * lean, 3 - 3 * lean], [3 - 3 * lean, 3 * lean]).round(1)
            rows.append((state, action, int(random.integers(size)), chance, reward, utility))
    return rows, int(random.integers(5, 9))


def generated(seed, measure):
    """A world, and a limit halfway from the level of the unconstrained optimum to the best that can be had."""
    random = np.random.default_rng(seed)
    while True:
        rows, horizon = (grid if seed % 2 else web)(random)
        columns = ["state", "action", "next_state", "probability", "reward", "utility"]
        world = rm.MDP.from_table(pd.DataFrame(rows, columns=columns), horizon=horizon)
        free = rm.evaluate(world, rm.solve(world, rm.Mean()).policy, measure, of="utility").value
        try:
            rm.solve(world, rm.Mean(), subject_to=[rm.AtLeast(measure, horizon + 1, of="utility")])
        except rm.Infeasible as error:
            if error.best > free + 0.1:
                return world, rm.AtLeast(measure, round((free + error.best) / 2, 2), of="utility")


def strict(run):
    return float((run.by_seed("strict_regret") + run.by_seed("strict_violation"))[:, :EPISODES].sum(axis=1).mean())


def check(world, limit, run):
    """The learner's own scoring of its last policy, against the general evaluator."""
    value = rm.evaluate(world, run.policy, rm.Mean()).value
    risk = rm.evaluate(world, run.policy, limit.measure, of=limit.of, tolerance=1e-5).value
    assert np.allclose(run.final.loc[0, ["value", "risk"]], [value, risk], atol=1e-4)


def contest(world, limit, seeds, workers=-1):
    """The default learner does not use the number of episodes, so a long run begins with the short one."""
    ours = rm.learn(world, subject_to=[limit], episodes=LONG_RUN, seeds=seeds, workers=workers)
    papers = rm.learn(
        world, subject_to=[limit], episodes=EPISODES, seeds=seeds, workers=workers, learner=rm.PrimalDual()
    )
    check(world, limit, ours)
    return ours, papers


def untuned(seed, measure):
    ours, papers = contest(*generated(seed, measure), seeds=1, workers=1)
    return strict(ours) / strict(papers), ours.exponent(1000)


def run(bench):
    yield from times()
    yield from growth()
    yield from on_the_slides()
    for measure in (rm.Entropic(0.01), rm.Entropic(1), rm.CVaR(0.2)):
        yield from on_generated_worlds(measure)


def times():
    for learner in (rm.PrimalDual(), rm.learning.PosteriorSampling()):
        seconds, found = timed(lambda: rm.learn(SLIDES, subject_to=LIMITS[:1], episodes=EPISODES, learner=learner))  # noqa: B023
        check(SLIDES, LIMITS[0], found)
        yield Row(f"{found.learner}: 15,000 episodes, each scored exactly", seconds, "s", at_most=5)


def growth():
    limit = [rm.AtMost(rm.CVaR(0.2), 2, of="damage")]
    for name, settings in (
        ("Default learner, no limit", {}),
        ("Default learner, a CVaR limit", {"subject_to": limit}),
        ("PrimalDual, a CVaR limit", {"subject_to": limit, "learner": rm.PrimalDual()}),
    ):
        seconds = []
        for states in (25, 250, 2500):
            table = problems.scattered(states, 4, 3, horizon=10).to_table()
            table["damage"] = np.random.default_rng(1).random(len(table)) < 0.2
            world = rm.MDP.from_table(table, horizon=10)
            seconds.append(timed(partial(rm.learn, world, episodes=200, **settings), 0, once=states > 25)[0])
        note = f"25 states {seconds[0]:.2g} s; 250 states {seconds[1]:.2g} s"
        yield Row(f"{name}: 200 episodes of 10 steps, 2,500 states", seconds[2], "s", note=note)


def on_the_slides():
    for limit in (*LIMITS, rm.AtLeast(rm.CVaR(0.2), 1.8, of="utility")):
        ours, papers = contest(SLIDES, limit, seeds=4)
        name, targeted = f"5 x 5, {limit.measure!r} at least {limit.limit}", limit in LIMITS
        if limit is LIMITS[0]:
            value, multiplier = papers.by_seed("value")[:, -1000:].mean(), papers.by_seed("multiplier")[:, -1].mean()
            yield Row("PrimalDual: late value, from 2.79", abs(value - 2.79), "", 0.05, note=f"{value:.3f}")
            yield Row(
                "PrimalDual: last multiplier, from 1.51", abs(multiplier - 1.51), "", 0.05, note=f"{multiplier:.3f}"
            )
        ratio, note = strict(ours) / strict(papers), f"{strict(ours):,.0f} against {strict(papers):,.0f}; 4 seeds"
        yield Row(f"{name}: strict sums over the paper's", ratio, "x", 0.1 if targeted else None, note=note)
        yield Row(f"{name}: their growth exponent", ours.exponent(1000), "", 0.55 if targeted else None)


def on_generated_worlds(measure):
    ratios, exponents = np.array(joblib.Parallel(-1)(joblib.delayed(untuned)(s, measure) for s in UNTUNED_WORLDS)).T
    for what, unit, values in (("strict sums over the paper's", "x", ratios), ("growth exponent", "", exponents)):
        note = f"median; {values.min():.2g} to {values.max():.2g}; a seed each"
        yield Row(f"Ten generated worlds, {measure!r}: {what}", float(np.median(values)), unit, note=note)
