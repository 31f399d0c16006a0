"""Forks, threads, caches, caps on memory and killed writes."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import riskmdp as rm
from riskmdp.runtime import files

GRID = """
import riskmdp as rm
picture = "S" + "." * 59 + ("\\n" + "." * 30 + "P" + "." * 29) * 39 + "\\n" + "." * 59 + "G"
legend = {"P": rm.worlds.Cell(-5, terminal=True), "G": rm.worlds.Cell(9, terminal=True), ".": -0.1}
mdp = rm.worlds.grid(picture, legend, rm.worlds.compass(0.8), discount=0.8)
"""
SOLVE = "import riskmdp as rm; print(round(rm.solve(rm.worlds.line(horizon=1, start=2), rm.Mean()).value, 9))"
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and resource limits")


def python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def printed(process):
    return process.communicate()[0].strip()


def grid_value(_=None):
    exec(GRID, names := {})
    return rm.solve(names["mdp"], rm.Nested(rm.CVaR(0.3))).value


def test_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(grid_value, range(8))) == {grid_value()}


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    expected = grid_value()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(grid_value).get(100) == expected


def test_the_number_of_threads_changes_nothing():
    code = GRID + "best = rm.solve(mdp, rm.CVaR(0.1))\n"
    code += "print(best.bounds, rm.simulate(mdp, best.policy, episodes=5000, seed=1).returns.sum())"
    one, three = (printed(python(code, NUMBA_NUM_THREADS=count)) for count in "13")
    assert one == three != ""


def test_two_cold_starts_at_once(tmp_path):
    both = [python(SOLVE, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [printed(process) for process in both] == ["2.0", "2.0"]
    assert printed(python(SOLVE, NUMBA_CACHE_DIR=str(tmp_path))) == "2.0"


def test_with_nowhere_to_write_a_cache():
    read_only = "import tempfile\ndef refuse(*_, **__): raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    assert printed(python(read_only + SOLVE)) == "2.0"


@posix
def test_under_a_cap_on_memory_large_work_is_refused():
    code = """
import resource, psutil, riskmdp as rm
mdp = rm.worlds.cliff(horizon=1_000_000)
rm.solve(rm.worlds.cliff(), rm.Mean())
cap = psutil.Process().memory_info().vms + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for work in (rm.Mean(), rm.CVaR(0.1), rm.VaR(0.1), rm.EVaR(0.1), None):
    try:
        rm.solve(mdp, work) if work else rm.simulate(mdp, "uniform", episodes=10**9)
    except rm.TooLarge:
        print("refused")
"""
    assert printed(python(code)).split() == ["refused"] * 5


@posix
def test_a_killed_write_leaves_the_old_file_whole(tmp_path):
    (path := tmp_path / "kept.csv").write_text("old")
    code = f"import os\nfrom riskmdp.runtime import files\nwith files.replacing({str(path)!r}) as draft:\n"
    assert python(code + "    draft.write_text('ne'); os.kill(os.getpid(), 9)").wait() == -9
    assert path.read_text() == "old"


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    files.write_csv(pd.DataFrame({"=a": ["=1+1", "@x", "-3", "plain"], "b": [-1.5, 2, 3, 4]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=a,b\n'=1+1,-1.5\n'@x,2.0\n-3,3.0\nplain,4.0\n"


@posix
def test_ctrl_c_is_never_turned_into_another_error():
    code = """
import signal, riskmdp as rm
mdp, objective, stops = rm.worlds.cliff(), rm.Nested(rm.CVaR(0.1)), 0
rm.solve(mdp, objective)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-3 + delay * 1e-5)
        for _ in range(1000):
            rm.solve(mdp, objective)
    except KeyboardInterrupt:
        stops += 1
print(stops)
"""
    assert int(printed(python(code))) > 290  # Python itself drops one that lands in a finaliser
