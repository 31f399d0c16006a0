"""The command line."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from riskmdp.cli import verbs
from riskmdp.cli.output import emit, printable
from riskmdp.errors import InputError, MissingExtra, NotConverged
from riskmdp.runtime import interruptible


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="riskmdp",
        description="Risk-averse planning in finite Markov decision processes, with proven bounds.",
        epilog="Try: riskmdp solve cliff --risk cvar:0.1",
    )
    parsers = parser.add_subparsers(title="verbs", required=True, metavar="VERB")
    for _, name, _ in pkgutil.iter_modules(verbs.__path__):
        verb = import_module(f"{verbs.__name__}.{name}")
        own = parsers.add_parser(name, help=verb.__doc__, description=verb.__doc__)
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
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, MissingExtra, NotConverged, MemoryError, OSError) as error:
        print(f"riskmdp: {printable(str(error) or 'Out of memory.')}", file=sys.stderr)
        return 3 if isinstance(error, NotConverged) else 2
    except KeyboardInterrupt:
        if argv is None and interruptible.running():  # an orderly exit would wait for the library's own threads
            os._exit(130)
        return 130
    return 0
