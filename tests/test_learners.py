"""The paper's learner against a plain reading of its algorithm, and the default learner against exact optima."""

import math
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest
from test_learning import COLUMNS, LIMIT, random_world

import riskmdp as rm
from riskmdp.learning import MeanConstrained, Unconstrained


class Checked(rm.PrimalDual):
    """Works each plan out again by recursion, from the formulas alone."""

    def begin(self, task, random):
        super().begin(task, random)
        self.task, self.seen, self.starts, self.price = task, defaultdict(list), [], 0.0

    def plan(self):
        task, cell = self.task, 0.1 if self.spacing == "auto" else self.task.episodes**-0.5
        horizon, count, measure = task.horizon, task.episodes, task.constraints[0].measure
        if isinstance(measure, rm.CVaR):
            u = lambda x: min(x, 0) / measure.tail  # noqa: E731
        else:
            u = lambda x: (1 - math.exp(-measure.aversion * x)) / measure.aversion  # noqa: E731
        self.most = -u(-horizon)

        @cache
        def values(step, state, budget):
            if step == horizon or state is None:
                return 0.0, u(-budget * cell)
            options = []
            for action in range(2):
                reward = utility = math.inf
                if seen := self.seen[step, state, action]:
                    onward = [
                        np.add(values(step + 1, s, budget - math.ceil(g / cell - 1e-6)), (r, 0)) for s, r, g in seen
                    ]
                    bonus = np.array([0.1 * horizon, 0.005 * self.most]) * math.log(count) / len(seen)
                    reward, utility = np.mean(onward, axis=0) + bonus
                options.append((min(reward, horizon - step), min(utility, self.most)))
            return max(options, key=lambda q: (round(q[0] + self.price * q[1], 10), q[1]))

        def opening(budget):
            reward, utility = np.mean([values(0, state, budget) for state in self.starts], axis=0)
            return reward + self.price * (budget * cell + utility), budget * cell + utility

        plan = super().plan()
        assert plan.notes["multiplier"] == pytest.approx(self.price, abs=1e-9)
        if len(self.starts) > 3:  # by which time the lattice has shown itself
            worth, self.level = opening(round(plan.notes["tau"] / cell))
            assert worth == pytest.approx(max(opening(b)[0] for b in range(horizon * math.ceil(1 / cell - 1e-6) + 1)))
        else:
            self.level = self._level
        return plan

    def observe(self, steps):
        count = self.task.episodes
        rate = (100 - 99 * len(self.starts) / (count - 1)) * count**-0.25 / self.most
        self.price = np.clip(self.price + rate * (self.task.constraints[0].limit - self.level), 0, count**0.25)
        self.starts.append(steps.state[0])
        for step in steps:
            outcome = (None if step.terminal else step.next_state, step.reward, step.signals["utility"])
            self.seen[step.step, step.state, step.action].append(outcome)
        super().observe(steps)


@pytest.mark.filterwarnings("ignore:The limit is infeasible")
@pytest.mark.parametrize(
    ("measure", "spacing"), [(rm.Entropic(0.3), "auto"), (rm.CVaR(0.5), "auto"), (rm.Entropic(0.3), "paper")]
)
def test_primal_dual_follows_the_papers_formulas(measure, spacing):
    world, limit = random_world(2, lattice=spacing == "auto", horizon=3), rm.AtLeast(measure, 2.5, of="utility")
    run = rm.learn(world, subject_to=[limit], episodes=30, learner=Checked(spacing=spacing))
    assert run.episodes["multiplier"].max() > 0


def test_primal_dual_reaches_the_papers_result():
    limit = rm.AtLeast(rm.Entropic(0.01), 2.2, of="utility")
    run = rm.learn(rm.worlds.slides(), subject_to=[limit], episodes=15_000, learner=rm.PrimalDual())
    assert run.episodes["value"].tail(1000).mean() == pytest.approx(2.79, abs=0.05)
    assert run.episodes["multiplier"].iloc[-1] == pytest.approx(1.51, abs=0.05)
    assert run.final.loc[0, ["value", "risk"]].tolist() == pytest.approx([2.79, 2.2], abs=0.12)


def test_the_theorys_bonuses_keep_the_multiplier_at_zero():
    run = rm.learn(rm.worlds.slides(), subject_to=[LIMIT], episodes=300, learner=rm.PrimalDual(bonus="theory"))
    assert (run.episodes["multiplier"] == 0).all()


@pytest.mark.parametrize("lattice", [True, False])
@pytest.mark.parametrize("measure", [rm.Entropic(1), rm.CVaR(0.3)], ids=repr)
def test_primal_duals_policies_are_scored_as_evaluate_does(measure, lattice):
    class Last(rm.PrimalDual):
        def plan(self):
            self.last = super().plan()
            return self.last

        def final(self):
            return self.last

    world = random_world(3, lattice, discount=1 if lattice else 0.9)
    limit = rm.AtLeast(measure, rm.evaluate(world, "uniform", measure, of="utility").value, of="utility")
    run = rm.learn(world, subject_to=[limit], episodes=150, learner=Last())
    exact = [
        rm.evaluate(world, run.policy, m, of=of, tolerance=1e-7).value
        for m, of in ((rm.Mean(), None), (measure, "utility"))
    ]
    assert run.episodes[["value", "risk"]].iloc[-1].tolist() == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize(
    ("limit", "message"), [(rm.AtLeast(rm.VaR(0.1), 0), "OCE"), (rm.AtLeast(rm.Entropic(500), 0), "overflows")]
)
def test_primal_dual_refuses_what_it_cannot_do(limit, message):
    with pytest.raises(rm.InputError, match=message):
        rm.learn(rm.worlds.slides(), subject_to=[limit], learner=rm.PrimalDual())


@pytest.mark.parametrize(
    "limits",
    [
        [LIMIT],
        [rm.AtLeast(rm.VaR(0.3), 2.2, of="utility")],
        [rm.AtLeast(rm.CVaR(0.2), 1.8, of="utility")],
        [rm.AtLeast(rm.Mean(), 2.2, of="utility"), rm.AtLeast(rm.Entropic(2), 2.1)],
    ],
    ids=["entropic", "var", "cvar", "two"],
)
def test_the_default_learner_nears_the_optimum_from_the_safe_side(limits):
    run = rm.learn(rm.worlds.slides(), subject_to=limits, episodes=2000)
    late = run.episodes.tail(1000)
    assert late["regret"].clip(lower=0).mean() + late["violation"].clip(lower=0).mean() < 0.15
    assert run.final["violation"][0] < 0.02
    assert run.final["regret"][0] < 0.2


def test_a_limit_on_a_users_own_utility_is_learnt():
    rows = [(0, "safe", 0, 1, 0, 1, True), (0, "bold", 0, 0.5, 1, 0, True), (0, "bold", 0, 0.5, 1, 1, True)]
    limit = rm.AtLeast(rm.OCE(lambda x: min(0.5 * x, 2 * x)), 0.7, of="utility")
    run = rm.learn(rm.MDP.from_table(pd.DataFrame(rows, columns=COLUMNS), horizon=1), subject_to=[limit], episodes=600)
    # Boldness with chance p has the OCE 1 - p.
    assert 0.2 < run.final["value"][0] < 0.305
    assert np.allclose(run.episodes["risk"].tail(20), 1 - run.episodes["value"].tail(20))


def test_the_baselines_break_the_limit():
    world = rm.worlds.slides()
    free = rm.learn(world, subject_to=[LIMIT], episodes=1000, learner=Unconstrained())
    assert free.final["value"][0] == pytest.approx(3.19906, abs=0.01)
    mean_only = rm.learn(world, subject_to=[LIMIT], episodes=1000, learner=MeanConstrained())
    assert rm.evaluate(world, mean_only.policy, rm.Mean(), of="utility").value == pytest.approx(2.26, abs=0.07)
    assert 0.1 < mean_only.final["violation"][0] < free.final["violation"][0]


def test_the_unconstrained_baseline_takes_a_risky_objective():
    world = rm.worlds.slides()
    run = rm.learn(world, rm.CVaR(0.3), subject_to=[LIMIT], episodes=200, learner=Unconstrained())
    exact = [
        rm.evaluate(world, run.policy, m, of=of).value for m, of in ((rm.CVaR(0.3), None), (LIMIT.measure, "utility"))
    ]
    assert run.final.loc[0, ["value", "risk"]].tolist() == pytest.approx(exact, abs=1e-4)
    assert run.final["regret"][0] < 0


def test_the_default_learner_swims_upstream_past_a_small_sure_reward():
    rows = [(s, "drift", max(s - 1, 0), 1, 0.005 * (s == 0), 0, False) for s in range(6)]
    for s in range(6):
        rows += [
            (s, "swim", to, p, float(s == to == 5), 0, False)
            for to, p in ((min(s + 1, 5), 0.35), (s, 0.6), (max(s - 1, 0), 0.05))
        ]
    run = rm.learn(rm.MDP.from_table(pd.DataFrame(rows, columns=COLUMNS), horizon=20), episodes=300, seeds=4)
    assert (run.final["regret"] < 0.05 * run.optimum.value).all()


def test_costs_ragged_actions_and_steps_are_learnt():
    rows = [
        (0, "yard", "wait", "yard", 1, 2, 0),
        (0, "yard", "rush", "road", 0.8, 0, 0),
        (0, "yard", "rush", "yard", 0.2, 0, 5),
        (1, "yard", "wait", "yard", 1, 0.5, 0),
        (1, "yard", "rush", "road", 1, 3, 0),
        (1, "road", "drive", "road", 1, 1, 1),
    ]
    table = pd.DataFrame(rows, columns=["step", "state", "action", "next_state", "probability", "cost", "wear"])
    limit = rm.AtMost(rm.Entropic(0.5), 1.2, of="wear")
    for learner in (rm.PrimalDual(), None):
        run = rm.learn(rm.MDP.from_table(table, horizon=2), subject_to=[limit], episodes=3000, learner=learner)
        assert np.allclose(run.episodes["regret"], run.episodes["value"] - run.optimum.value)
    assert run.final.loc[0, ["regret", "violation"]].tolist() == pytest.approx([0, 0], abs=0.15)


def test_the_scale_of_the_signals_does_not_matter():
    table, runs = random_world(1).to_table(), []
    for scale in (1, 2.0**-30):
        world = rm.MDP.from_table(
            table.assign(reward=table["reward"] * scale, utility=table["utility"] * scale), horizon=4
        )
        level = rm.evaluate(world, "uniform", rm.Entropic(1 / scale), of="utility").value
        run = rm.learn(world, subject_to=[rm.AtLeast(rm.Entropic(1 / scale), level, of="utility")], episodes=500)
        runs.append(run.final.loc[0, ["value", "risk"]] / scale)
    assert runs[0].tolist() == pytest.approx(runs[1].tolist(), abs=0.05)


@pytest.mark.parametrize("objective", [rm.CVaR(0.3), rm.Nested(rm.CVaR(0.5))], ids=repr)
def test_a_risky_objective_is_learnt(objective):
    run = rm.learn(random_world(0), objective, episodes=200)
    assert run.episodes["regret"].min() > -1e-3 and run.final["regret"][0] < 0.1
