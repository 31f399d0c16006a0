"""Run the benchmarks, check every answer, and print the figures as Markdown."""

import argparse
from importlib import import_module
from pathlib import Path

from harness import Bench


def main():
    suites = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suites)}; all by default")
    parser.add_argument("--models", type=Path, help="the folder of public models; see docs/benchmarks.md")
    given = parser.parse_args()
    if unknown := set(given.suites) - set(suites):
        parser.error(f"there is no suite {unknown.pop()!r}")
    bench = Bench(given.models)
    for name in given.suites or suites:
        print(f"\n## {name}\n\n| Work | Measured | Target | Verdict | Notes |\n|---|---|---|---|---|")
        for row in import_module(f"suites.{name}").run(bench):
            print(row, flush=True)


if __name__ == "__main__":
    main()
