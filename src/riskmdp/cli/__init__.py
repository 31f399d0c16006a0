"""The command line. A verb's module has `arguments` and `run`, and imports the heavy parts only in `run`."""

import argparse
import os
import sys
from collections.abc import Sequence

from riskmdp.cli import check, evaluate, simulate, solve
from riskmdp.cli.output import emit, printable
from riskmdp.errors import InputError, NotConverged

_VERBS = (solve, evaluate, simulate, check)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="riskmdp",
        description="Risk-averse planning in finite Markov decision processes, with proven bounds.",
        epilog="Try: riskmdp solve cliff --risk cvar:0.1",
    )
    verbs = parser.add_subparsers(title="verbs", required=True, metavar="VERB")
    for verb in _VERBS:
        own = verbs.add_parser(verb.__name__.rpartition(".")[2], help=verb.__doc__, description=verb.__doc__)
        verb.arguments(own)
        own.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        own.set_defaults(run=verb.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        from riskmdp.cli.waiting import patience

        with patience():
            report = options.run(options)
        emit(report, options.json)
    except (InputError, NotConverged, MemoryError) as error:
        print(f"riskmdp: {printable(str(error) or 'Out of memory.')}", file=sys.stderr)
        return 3 if isinstance(error, NotConverged) else 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
