"""Learn from episodes within limits on risk, and score each episode's policy."""

import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.options.constraints import add_constraints, constraints
from riskmdp.cli.options.models import environment, refuse_overwriting
from riskmdp.cli.output import Report, columns, facts, records
from riskmdp.errors import InputError

_LEARNERS = {
    "posterior": "PosteriorSampling",
    "primal-dual": "PrimalDual",
    "unconstrained": "Unconstrained",
    "mean-constrained": "MeanConstrained",
}


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_objective(parser)
    add_constraints(parser, deterministic=False)
    group = parser.add_argument_group("learning")
    group.add_argument("--play", action="store_true", help="play the Gymnasium id itself, with no table to score by")
    group.add_argument("--learner", choices=_LEARNERS, default="posterior", help="default: posterior")
    group.add_argument("--episodes", type=int, default=1000, help="default: 1000")
    group.add_argument("--seeds", type=int, default=1, metavar="N", help="how many runs; default: 1")
    group.add_argument("--seed", type=int, default=0, help="the first run's seed; default: 0")
    group.add_argument("--workers", type=int, help="processes for the seeds; default: as many as pay off")
    group.add_argument("--out", metavar="FILE.csv", help="write a row per seed and episode")
    group.add_argument("--save", metavar="FILE", help="save the first seed's policy to deploy")


def run(given: Namespace) -> Report:
    from riskmdp.runtime import files

    if given.tolerance is not None:
        raise InputError("--tolerance is for solve. Leave it out.")
    for path in filter(None, (given.out, given.save)):
        refuse_overwriting(path, given.model)
        if not Path(path).expanduser().parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no such folder. Make it first.")
    world = _environment(given) if given.play else options.model(given)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The limit is infeasible")  # the report says so
        found = rm.learn(
            world,
            options.objective(given.risk, given.nested),
            subject_to=constraints(given)["subject_to"],
            episodes=given.episodes,
            seeds=range(given.seed, given.seed + given.seeds),
            learner=getattr(rm.learning, _LEARNERS[given.learner])(),
            workers=given.workers,
            horizon=given.horizon,
        )
    if given.out:
        files.write_csv(found.episodes, given.out)
    if given.save:
        rm.save(found.policy, given.save)
    opening = facts(playing=given.model) if given.play else describe.model(world)
    return Report(lambda: _data(found), lambda: [*opening, *_lines(found)])


def _environment(given: Namespace) -> Any:
    if given.discount is not None or given.start or given.terminal or given.no_horizon:
        raise InputError("Of the model's options, --play takes only --horizon and --env. Leave out the others.")
    if (env := environment(given)) is None:
        raise InputError(f"--play is for a Gymnasium id, such as FrozenLake-v1, and {given.model!r} is none.")
    return env


def _late(found: "rm.learning.Learning") -> Any:
    """The means of the last tenth of the episodes."""
    table = found.episodes
    return table[table["episode"] > 0.9 * found.task.episodes].iloc[:, 2:].mean().dropna()


def _data(found: "rm.learning.Learning") -> dict[str, Any]:
    best = found.optimum
    return {
        "learner": found.learner,
        "episodes": found.task.episodes,
        "seeds": list(found.policies),
        "optimum": best and {"value": best.value, "bounds": best.bounds},
        "infeasible": found.infeasible,
        "summary": {row.pop("sum"): row for row in records(found.summary.reset_index())},
        "last_tenth": _late(found).to_dict(),
        "final": records(found.final),
    }


def _lines(found: "rm.learning.Learning") -> list[str]:
    task, seeds = found.task, len(found.policies)
    lines = facts(objective=repr(task.objective))
    lines += [line for constraint in task.constraints for line in facts(subject_to=repr(constraint))]
    lines += facts(learner=f"{found.learner}, {task.episodes:,} episodes, {seeds:,} seed{'s' * (seeds > 1)}")
    if found.optimum:
        lines += facts(optimum=f"{found.optimum.value:.7g}")
    if found.infeasible:
        lines += facts(infeasible=f"{found.infeasible} Regret is undefined.")
    late = _late(found)
    lines += ["", "The last tenth of the episodes, on average:", *columns(late.index, [late.tolist()])]
    if (summary := found.summary.dropna(how="all")).empty:
        return lines
    header = ["Sum over episodes", "mean", "95% band" * (seeds > 1)]
    rows = [
        (name.replace("_", " "), f"{mean:,.5g}", f"{low:,.5g} to {high:,.5g}" * (seeds > 1))
        for name, mean, low, high in summary.itertuples()
    ]
    final = found.final.dropna(axis=1, how="all")
    deployed = columns(final.columns, final.head(10).itertuples(index=False))
    return [*lines, "", *columns(header, rows), "", "The policy to deploy:", *deployed, *["..."] * (seeds > 10)]
