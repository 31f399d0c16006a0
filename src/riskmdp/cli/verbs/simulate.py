"""Play a policy for some episodes."""

import math
from argparse import ArgumentParser, Namespace

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.output import Report, facts
from riskmdp.model.wording import counted


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_objective(parser)
    options.add_policy(parser)
    parser.add_argument("--episodes", type=int, default=1000, help="default: 1000")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def run(given: Namespace) -> Report:
    objective, mdp = options.objective(given.risk, given.nested), options.model(given)
    played = rm.simulate(mdp, options.policy(given, mdp), episodes=given.episodes, seed=given.seed)
    returns = played.returns
    measure = objective.measure if isinstance(objective, rm.Nested) else objective
    sampled, mean = mdp.sign * measure(mdp.sign * returns), float(returns.mean())
    error = float(returns.std()) / math.sqrt(max(len(returns) - 1, 1))

    def lines() -> list[str]:
        summary = facts(
            simulated=f"{counted(len(returns), 'episode')}, seed {given.seed}",
            mean=f"{mean:.6g} (standard error {error:.2g})",
        )
        if not measure.neutral:
            summary += facts(risk=f"{sampled:.6g}, the sample's {measure!r}")
        return [*describe.model(mdp), *summary, "", *describe.spread(mdp, played)]

    summary = {"episodes": len(returns), "seed": given.seed, "mean": mean, "standard_error": error, "risk": sampled}
    return Report(lambda: summary | {"returns": returns.tolist()}, lines)
