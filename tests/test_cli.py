import json
import random
import subprocess
import sys

import pytest

import riskmdp as rm
from riskmdp.cli import main, options

GAMBLE = "state,action,next_state,probability,cost\na,sure,end,1,4\na,bet,end,0.1,20\na,bet,end,0.9,0\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gamble.csv").write_text(GAMBLE)

    def run(line, status=0):
        assert main(line.replace("GAMBLE", "gamble.csv --horizon 1 --terminal end").split()) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return run


@pytest.mark.parametrize(
    ("risk", "value"),
    [("mean", 2), ("cvar:0.25", 4), ("CVaR:0.8", 2.5), ("var:0.1", 0), ("evar:0.5", 4), ("meancvar:0.25:0.1", 2.6)],
)
def test_solve_reports_in_costs(run, risk, value):
    found = run(f"solve GAMBLE --risk {risk} --json")
    assert found["bounds"][0] - 1e-9 <= value <= found["bounds"][1] + 1e-9
    assert found["value"] == found["bounds"][1]


def test_one_of_a_thing_is_singular(run, tmp_path):
    (tmp_path / "one.csv").write_text("state,action,next_state,probability,reward\na,stay,a,1,1\n")
    text = run("simulate one.csv --horizon 2 --episodes 1")
    assert "1 state, 1 action, 1 outcome;" in text
    assert "1 episode," in text
    assert "2 states, 2 actions, 3 outcomes;" in run("solve GAMBLE")


def test_a_utility_from_the_users_file(run, tmp_path):
    (tmp_path / "mine.py").write_text("def wary(x):\n    return min(1.25 * x, 0.0)\n")
    assert run("solve GAMBLE --risk oce:mine.py:wary --json")["value"] == pytest.approx(2.5)


def test_a_grid_policy_is_drawn_as_arrows(run):
    shown = run("solve line --risk cvar:0.1 --nested")
    assert "-1.667" in shown
    assert "→" in shown


def test_evaluate_and_simulate(run, tmp_path):
    (tmp_path / "bet.csv").write_text("state,action\na,bet\n")
    found = run("evaluate GAMBLE --policy bet.csv --risk cvar:0.25 --json")
    assert found["value"] == pytest.approx(8)
    assert found["distribution"]["outcomes"] == pytest.approx([0, 20])
    assert run("simulate GAMBLE --policy uniform --episodes 20000 --json")["mean"] == pytest.approx(3, abs=0.15)
    assert "Quantile" in run("evaluate cliff --risk cvar:0.1")


def test_frontier_and_compare(run, tmp_path):
    points = run("frontier GAMBLE --tails 0.25 0.8 1 --plot f.png --csv f.csv --json")["points"]
    assert [point["mean"] for point in points] == pytest.approx([4, 2, 2])
    assert (tmp_path / "f.png").stat().st_size and (tmp_path / "f.csv").read_text().startswith("objective,")
    points = run("frontier GAMBLE --risk cvar:0.25 --weights 0,1 --json")["points"]
    assert [point["risk"] for point in points] == pytest.approx([8, 4])
    rows = run("compare GAMBLE --risk mean cvar:0.25 --json")["policies"]
    assert [[row["mean"], row["cvar:0.25"]] for row in rows] == [pytest.approx([2, 8]), pytest.approx([4, 4])]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve GAMBLE --risk cvar:5", "from 0 to 1"),
        ("solve GAMBLE --risk cvar", "cvar:TAIL"),
        ("solve GAMBLE --risk var:1", "below 1"),
        ("solve GAMBLE --start b", "'b'"),
        ("solve GAMBLE --tolerance 0", "tolerance"),
        ("solve GAMBLE --save gamble.csv", "gamble.csv"),
        ("solve gamble.csv --terminal end", "discount"),
        ("solve absent.csv --discount 0.9", "absent.csv"),
        ("solve cliff --discount 1 --risk var:0.1", "not supported"),
        ("frontier GAMBLE --plot f.doc", ".png"),
    ],
)
def test_bad_input_names_its_cause(run, line, cause):
    assert cause in run(line, status=2)


def test_any_objective_string_is_read_or_refused():
    rng, parts = random.Random(0), ["cvar", "nested", "MeanCVaR", "oce", "mean", "var", "entropic", "0.1", "1", "-1"]
    parts += ["nan", "1e999", "", " ", "0,5", "\0", "é", "5%"]
    read = 0
    for _ in range(3000):
        try:
            read += isinstance(options.objective(":".join(rng.choices(parts, k=rng.randint(1, 4)))), rm.Measure)
        except rm.InputError as refusal:
            assert str(refusal)
    assert read > 20


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from riskmdp.cli import _parser; _parser(); print({'numpy', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"
