#!/usr/bin/env python3
"""Run riskmdp from a clone. The first call sets up .venv; all it needs is Python 3.11 or later.

python3 run.py solve cliff --risk cvar:0.1    any riskmdp command
python3 run.py test                           the tests; further arguments go to pytest
python3 run.py lint                           ruff, mypy and the order of imports
python3 run.py docs                           build the manual into site/
python3 run.py benchmark                      the benchmark; further arguments go to it
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
TOOLS = HOME / ("Scripts" if os.name == "nt" else "bin")


def install(extra):
    stamp = HOME / f"installed-{extra}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {HOME} ...", file=sys.stderr)
    venv.create(HOME, with_pip=True)
    command = [TOOLS / "python", "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extra}]"]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit("The set-up failed; see pip's message above.")
    stamp.write_text(wanted)


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        return "riskmdp needs Python 3.11 or later."
    task, rest = "".join(arguments[:1]), arguments[1:]
    chores = {
        "test": ("test", [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal", *rest]]),
        "lint": ("test", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
        "docs": ("docs", [["zensical", "build", "--clean", "--strict", *rest]]),
        "benchmark": ("benchmark", [["python", ROOT / "benchmarks" / "run.py", *rest]]),
    }
    extra, commands = chores.get(task, ("all", [["riskmdp", *arguments]]))
    install(extra)
    folder = ROOT if task in ("test", "lint", "docs") else None
    return max(abs(subprocess.run([TOOLS / tool, *more], cwd=folder).returncode) for tool, *more in commands)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
