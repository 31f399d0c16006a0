"""Large models, and the speed of acting."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import problems
from harness import Row, timed

import riskmdp as rm

# A process of its own, so that its peak memory is that of building and solving this one model. It is read from
# Linux's own record, as getrusage would count the parent's peak too.
SOLVE = """
import json, time, problems, riskmdp as rm
rm.solve(problems.pit_grid(40, {discount}), {objective})
mdp, began = problems.pit_grid({side}, {discount}), time.perf_counter()
low, high = rm.solve(mdp, {objective}).bounds
assert -100 - 1 / (1 - {discount}) <= low <= high <= -0.99 / (1 - {discount})
seconds, peak = time.perf_counter() - began, open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(json.dumps([seconds, int(peak) * 1024 / 1e9]))
"""


def run(bench):
    yield from acting()
    help_command = [sys.executable, "-m", "riskmdp", "--help"]
    yield Row("riskmdp --help", timed(lambda: subprocess.run(help_command, capture_output=True))[0], "s", at_most=0.3)
    yield from large("rm.Nested(rm.CVaR(0.3))", 1000, 0.99, 30, 1.5)
    yield from large("rm.CVaR(0.05)", 300, 0.95, 60, 2)
    yield from undiscounted()


def large(objective, side, discount, most_seconds, most_memory):
    code = SOLVE.format(objective=objective, side=side, discount=discount)
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(problems.__file__).parent, stdout=subprocess.PIPE)
    seconds, memory = json.loads(done.stdout)
    yield Row(
        f"{objective.replace('rm.', '')} on a {side} x {side} grid, discount {discount}", seconds, "s", most_seconds
    )
    yield Row("Its peak memory, with the model's", memory, "GB", most_memory)


def undiscounted():
    rm.solve(problems.pit_grid(60, 1), rm.Mean())
    chain, grid = problems.chain(10**6, discount=1), problems.pit_grid(1000, 1)
    for name, mdp in (("a chain of a million states", chain), ("a 1000 x 1000 grid", grid)):
        yield Row(f"Mean with no discount on {name}", timed(partial(rm.solve, mdp, rm.Mean()), once=True)[0], "s")


def acting():
    mdp = rm.worlds.pit()
    for kind, objective, fastest in (("no memory", rm.Mean(), 20), ("a budget", rm.CVaR(0.1), 5)):
        policy = rm.solve(mdp, objective).policy
        seconds, run = timed(lambda policy=policy: rm.simulate(mdp, policy, episodes=100_000, seed=0))
        assert abs(run.returns.mean() - rm.evaluate(mdp, policy, rm.Mean()).value) < 0.02
        yield Row(f"simulate, with {kind}", run.lengths.sum() / seconds / 1e6, "million steps/s", at_least=fastest)
        agent, states = policy.agent(), mdp.states[:9] * 10_000
        agent.start(states[0])
        began = time.perf_counter()
        assert all([agent.step(0.0, state) for state in states])  # noqa: C419
        yield Row(f"agent.step, with {kind}", 1e6 * (time.perf_counter() - began) / len(states), "µs", at_most=10)
