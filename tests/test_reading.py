"""Model files as people save them."""

import json
import os
import random
import signal
import threading

import numpy as np
import openpyxl
import pandas as pd
import pytest

import riskmdp as rm
from riskmdp.cli import main

HEADER = ["state", "action", "next_state", "probability", "reward", "terminal"]
ROWS = [
    ["NA", "run", "NA", 0.875, 1250.5, False],
    ["NA", "run", "007", 0.125, -20.0, False],
    ["007", "run", "7", 1.0, 2.5, False],
    ["7", "usé", "NA", 0.25, 0.0, False],
    ["7", "usé", "7", 0.75, -1.0, True],
]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *ROWS])
SIMPLE = "state,action,next_state,probability,reward\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="model.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return rm.read(tmp_path / name, **{"discount": 0.9} | settings)

    return read


def rows_of(mdp):
    return mdp.to_table()[HEADER].to_numpy().tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "".join(
        ",".join(f'"{cell}"'.replace(".", ",") for cell in row) + "\n" for row in [HEADER, *ROWS]
    ),
    "header in other cases": CLEAN.replace("next_state", "Next State").replace("reward", "REWARD"),
    "other names": CLEAN.replace("state,action,next_state", "idstatefrom,idaction,idstateto"),
    "spaces": CLEAN.replace(",", " , "),
    "no-break spaces": CLEAN.replace(",run,", ",run\N{NO-BREAK SPACE},", 1),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n , \n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": "Pumps, by state\n\n" + CLEAN,
    "title of two lines": '"Pumps\nby state",,,,,\n' + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "short rows": CLEAN.replace(",False", ""),
    "index column": pd.DataFrame(ROWS, columns=HEADER).to_csv(),
    "fractions and percentages": CLEAN.replace("0.875", "7/8").replace("0.125", "12.5%"),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "separate accent": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}", 1),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_saved_gives_the_clean_model(read, name):
    mdp = read(SAME[name])
    assert rows_of(mdp) == ROWS
    assert mdp.signals == []


REFUSED = {
    "empty": ("", "is empty"),
    "header only": (SIMPLE, "no rows"),
    "no header": ("a,x,a,1,0\nb,x,a,1,0\n", "no column for 'state'"),
    "spaces for separators": (CLEAN.replace(",", " "), "Separate them with commas"),
    "missing column": (CLEAN.replace("probability", "odds"), "no column for 'probability'.*'odds'.*columns="),
    "column twice": (CLEAN.replace("terminal", "Reward"), "both stand for 'reward'"),
    "too much": (SIMPLE + "a,x,a,0.6,0\na,x,a,0.6,1\n", "state 'a', action 'x' add up to 1.2"),
    "too little": (SIMPLE + "a,x,a,0.5,0\na,x,a,0.49,1\n", "add up to 0.99"),
    "percentages": (SIMPLE + "a,x,a,60,0\na,x,a,40,1\n", "divide them by 100"),
    "negative": (SIMPLE + "a,x,a,1.5,0\n\na,x,a,-0.5,1\n", r"probability in line 4 \(state 'a', action 'x'\) is -0.5"),
    "nan": (SIMPLE + "a,x,a,1,NaN\n", "reward in line 2 .* NaN"),
    "infinite": (SIMPLE + "a,x,a,1,-inf\n", "reward in line 2 .* -inf"),
    "empty reward": (SIMPLE + "a,x,a,1,\n", "reward in line 2 .* missing"),
    "empty state": (SIMPLE + "a,x,a,1,0\n,y,a,1,0\n", "state in line 3 is empty"),
    "words": (SIMPLE + "a,x,a,1,5 EUR\n", "'5 EUR' in line 2 is not a number"),
    "dangling": (SIMPLE + "a,x,b,1,0\n", "next state 'b' of state 'a', action 'x' has no rows.*terminal="),
    "dangling by case": (SIMPLE + "a,x,A,1,0\n", "'A' is not 'a'"),
    "dangling by a point": (SIMPLE + "1,x,1.0,1,0\n", "'1.0' is not '1'"),
    "action in two cases": (SIMPLE + "a,x,a,0.5,0\na,X,a,0.5,0\n", "'x' is not 'X'"),
    "thousands comma": (SIMPLE + 'a,x,a,1,"1,250"\n', "'1,250' in line 2 may hold a decimal mark or a thousands"),
    "thousands point": (SIMPLE.replace(",", ";") + "a;x;a;0,5;1.000\na;x;a;0,5;2\n", "'1.000' in line 2 may hold"),
    "unquoted decimal comma": (SIMPLE + "a,x,a,1,2,5\n", "line 2 has more cells"),
    "surplus in the first row": (SIMPLE + "0,x,0,0,5,2,5\n1,x,0,1,2\n", "line 2 has more cells"),
    "surplus later": (SIMPLE + "a,x,a,1,2\na,y,a,0,5,2,5\n", "line 3"),
    "open quote": (SIMPLE + 'a,"x,a,1,0\n', "open quote"),
    "bad flag": (CLEAN.replace("True", "maybe"), "terminal flag in line 6 is 'maybe'"),
    "windows-1252": (CLEAN.encode("cp1252"), "not UTF-8.*CSV UTF-8"),
    "windows-1252 far down": ((SIMPLE + "a,x,a,0,0\n" * 5000 + "a,é,a,1,0\n").encode("cp1252"), "not UTF-8"),
    "utf-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "endless label": (SIMPLE + "a" * 2000 + ",x,a,1,0\n", "over 1,023 bytes"),
    "stacked models": (
        "idstatefrom,idaction,idstateto,idoutcome,probability,reward\n"
        + "".join(f"0,0,0,{i},1,5\n" for i in range(100)),
        "each value of 'idoutcome'.*stack 100 models",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(rm.InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        (["1", "-2", "0"], [1, -2, 0]),
        (["7", "007"], ["7", "007"]),
        (["1", "+2"], ["1", "+2"]),
        (["1", "1.0", "1e3", "1_0"], ["1", "1.0", "1e3", "1_0"]),
        (["nan", "None", "true", "null"], ["nan", "None", "true", "null"]),
        (["1", "9" * 25], ["1", "9" * 25]),
        (["12345678", "123456789"], [12345678, 123456789]),
        (["pump " * 30 + "a", "pump " * 30 + "b", "日本語の状態"],) * 2,
    ],
)
def test_labels_stay_as_typed(read, typed, labels):
    mdp = read(SIMPLE + "".join(f"{state},x,{typed[0]},1,1\n" for state in typed))
    assert mdp.states == labels


def test_a_label_that_differs_far_down_a_large_file(read):
    # Large enough for pandas to read it in parts, which must agree on what a label is.
    size = 300_000
    mdp = read("Title\n" + SIMPLE + "".join(f"{s},0,{s // 2},1,{s}\n" for s in range(size)) + "\n007,0,7,1,0.5\n")
    assert mdp.states == [*map(str, range(size)), "007"]
    assert mdp.outcomes.signals["reward"].tolist() == [*range(size), 0.5]


def test_columns_are_mapped(read):
    renamed = CLEAN.replace("state,action,next_state", "From,action,To")
    assert rows_of(read(renamed, columns={"state": "from", "next_state": "to"})) == ROWS
    with pytest.raises(rm.InputError, match="no column 'origin'"):
        read(renamed, columns={"state": "origin"})


def test_a_signal_with_a_bad_cell_says_so_when_asked_for(read):
    mdp = read(SIMPLE.strip() + ",utility,fuel,note\na,x,a,0.5,0,1,2,new\na,x,a,0.5,1,,3,\n")
    assert mdp.signal("fuel").tolist() == [2, 3]
    with pytest.raises(rm.InputError, match="utility in line 3 is empty"):
        mdp.signal("utility")


def test_excel_with_a_title_gaps_and_other_sheets(tmp_path):
    typed = [[None, *(7 if cell == "7" else cell for cell in row)] for row in ROWS]
    rows = [["Pumps"], [], [None, *HEADER], *typed[:2], [], *typed[2:]]
    path = workbook(tmp_path / "m.XLSX", Notes=[["Read me"]], Model=rows)
    assert rows_of(rm.read(path, discount=0.9)) == ROWS
    typed[2][5] = "lots"
    with pytest.raises(rm.InputError, match="'lots' in row 7"):
        rm.read(workbook(path, Model=rows), discount=0.9)


def test_excel_with_a_state_merged_over_its_rows(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "m.xlsx", Model=[HEADER, *ROWS]))
    book["Model"].merge_cells("A2:A3")
    book.save(path)
    assert rows_of(rm.read(path, discount=0.9)) == ROWS


def test_excel_with_two_models_asks_which(tmp_path):
    path = workbook(tmp_path / "m.xlsx", Old=[HEADER, [1, 1, 1, 1, 5]], New=[HEADER, *ROWS])
    with pytest.raises(rm.InputError, match=r"'Old', 'New'.*sheet="):
        rm.read(path, discount=0.9)
    assert rm.read(path, discount=0.9, sheet="Old").states == [1]
    with pytest.raises(rm.InputError, match="no sheet 'Newer'"):
        rm.read(path, discount=0.9, sheet="Newer")


@pytest.mark.parametrize(
    "saved",
    [
        lambda table: table,
        lambda table: table.set_index(["state", "action"]),
        lambda table: table.set_axis([9, 3, 4, 1, 0]),
        lambda table: table.astype({"state": "category", "probability": "float32"}),
    ],
)
def test_parquet(tmp_path, saved):
    saved(pd.DataFrame(ROWS, columns=HEADER)).to_parquet(tmp_path / "m.parquet")
    mdp = rm.read(tmp_path / "m.parquet", discount=0.9)
    assert rows_of(mdp) == ROWS
    assert mdp.signals == []


def test_parquet_whole_numbers_stored_as_floats(tmp_path):
    table = pd.DataFrame([[1, 0, 2, 1, 1, False], [2, 0, np.nan, 1, 2, True]], columns=HEADER)
    table.to_parquet(tmp_path / "m.parquet")
    assert repr(rm.read(tmp_path / "m.parquet", discount=0.9).states) == "[1, 2]"


@pytest.mark.parametrize("name", ["m.xlsx", "m.xls", "m.ods", "m.parquet"])
@pytest.mark.parametrize("content", ["", CLEAN])
def test_a_file_that_is_not_what_its_name_says(read, name, content):
    with pytest.raises(rm.InputError, match="cannot be read as"):
        read(content, name)


@pytest.mark.parametrize("name", ["m.csv", "m.xlsx", "m.parquet"])
def test_a_damaged_file_gives_no_traceback(read, tmp_path, name):
    table, chance, refused = pd.DataFrame(ROWS, columns=HEADER), random.Random(0), 0
    {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}[name[1:]](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for _ in range(100):
        at = chance.randrange(len(whole))
        try:
            read(whole[:at] + bytes([chance.choice(b',;"\n 0.\xff')]) + whole[at + 1 :], name)
        except rm.InputError:
            refused += 1
    assert refused > 10


def test_trial_files_go_through_the_same_reader(tmp_path):
    cohort = rm.fitting.simulate("two-step", participants=2, trials=30, seed=0)
    trials = cohort.trials.assign(participant=np.repeat(["007", "NA"], 30))
    untidy = trials.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False).replace("\n", "\n\n")
    (tmp_path / "t.csv").write_text("Session 1\n" + untidy, "utf-8-sig")
    trials.to_excel(tmp_path / "t.xlsx", startrow=2, index=False)
    trials.to_parquet(tmp_path / "t.parquet")

    def fitted(source):
        table = rm.fit(source, task="two-step", model="mean", confidence=None, starts=1).participants
        return table.participant.tolist(), table.log_likelihood.round(6).tolist()

    assert [fitted(tmp_path / f"t.{suffix}") for suffix in ("csv", "xlsx", "parquet")] == [fitted(trials)] * 3


def test_paths_that_are_no_files(tmp_path):
    for path, cause in ((tmp_path, "folder"), (tmp_path / "absent.csv", "No such file"), (3, "not a int")):
        with pytest.raises(rm.InputError, match=cause):
            rm.read(path, discount=0.9)


def test_a_missing_extra_names_its_command(read, monkeypatch):
    monkeypatch.setattr("riskmdp.runtime.extras.find_spec", lambda module: None)
    for name, extra in (("m.xlsx", "excel"), ("m.parquet", "parquet")):
        with pytest.raises(rm.MissingExtra, match=rf"pip install .*\[{extra}\]"):
            read(CLEAN, name)


def test_check_summarises(tmp_path, capsys):
    (tmp_path / "m.csv").write_text(CLEAN + "lost,run,NA,1,0\n", "utf-8")
    assert main(["check", str(tmp_path / "m.csv"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["states"], summary["actions"], summary["outcomes"], summary["terminal_outcomes"]) == (4, 2, 6, 1)
    assert (summary["reward"], summary["unreachable"]) == ([-20, 1250.5], ["lost"])
    assert main(["check", str(tmp_path / "m.csv"), "--start", "lost"]) == 0
    assert "Unreachable none" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "more", "cause"),
    [
        (REFUSED["too much"][0], [], "add up to 1.2"),
        (SIMPLE + "a,x,\x1b[2J,1,0\n", [], r"'\x1b[2J'"),
        (CLEAN, ["--start", "8"], "Unknown start state '8'"),
        (CLEAN, ["--discount", "1.5"], "from 0 to 1"),
        (CLEAN, ["--column", "state"], "state=from"),
        (CLEAN, ["--sheet", "One"], "not a workbook"),
    ],
)
def test_check_refuses_without_a_traceback(tmp_path, capsys, content, more, cause):
    (tmp_path / "m.csv").write_text(content, "utf-8")
    assert main(["check", str(tmp_path / "m.csv"), *more]) == 2
    printed = capsys.readouterr()
    assert cause in printed.err
    assert not printed.out


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_does_not_wait_for_the_parser(read, monkeypatch):
    release, finished = threading.Event(), threading.Event()

    def deaf(*_, **__):
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        finally:
            release.wait(20)
            finished.set()

    monkeypatch.setattr(pd, "read_csv", deaf)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        read(CLEAN)
    signal.signal(signal.SIGINT, usual)
    assert not finished.is_set()
    release.set()
