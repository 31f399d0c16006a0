"""The report page in a real browser, and results in a notebook or terminal."""

import json
import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import riskmdp as rm
from riskmdp.cli import main

MARKUP = "</script><img src=x onerror='document.title=1'>$x$ &amp;"


def gamble(state="s", action="bet"):
    rows = [(state, "safe", "end", 1, 4), (state, action, "end", 0.1, 20), (state, action, "end", 0.9, 0)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "cost"])
    return rm.MDP.from_table(table, horizon=1, terminal=["end"])


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--disable-gpu"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's report offline. Any error, or any request but for the page itself, fails the test."""
    page, path, faults = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))

    def opened(mdp, **options):
        rm.report.write(mdp, path, **options)
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert faults == []


def chart(page, selector, part):
    return page.eval_on_selector(selector, f"chart => chart.data{part}")


def test_the_slider_moves_the_map_the_returns_and_the_frontier(opened):
    mdp = rm.worlds.cliff()
    page, seen = opened(mdp, tails=[0.1]), []
    for key, tail in (("Home", 1), ("End", 0.1)):
        page.press("#tail", key)
        for family, objective in (("whole", rm.CVaR(tail)), ("nested", rm.Nested(rm.CVaR(tail)))):
            shown = float(page.inner_text(f"#{family} dd"))
            assert shown == pytest.approx(rm.solve(mdp, objective).value, abs=2e-3)
            assert sum(chart(page, f"#{family} .returns", "[0].y")) == pytest.approx(tail, abs=1e-4)
        arrows = page.locator("#whole .policy .textpoint").all_text_contents()
        seen.append((arrows[mdp.states.index((3, 0))], chart(page, "#frontier", "[0].marker.size")))
    assert seen == [("→", [18, 8]), ("↑", [8, 18])]


def test_a_table_in_costs_whose_labels_stay_text(opened):
    page = opened(gamble(MARKUP, "<b>bet</b>"), tails=[0.25, 0], title=MARKUP)
    assert page.locator("#whole td").all_inner_texts()[:2] == [MARKUP, "safe"]
    assert "worst 25% goes from 8 to 4, and the mean total cost goes from 2 to 4" in page.inner_text("#verdict")
    page.press("#tail", "Home")
    assert page.locator("#nested td").all_inner_texts()[:2] == [MARKUP, "<b>bet</b>"]
    assert (page.title(), page.locator("img, b").count()) == (MARKUP, 0)


def test_labels_stay_text_on_a_map(opened):
    world = rm.worlds.grid("S1", {"1": 1}, {"<b>on</b>": {"right": 1}}, horizon=2)
    page = opened(world, tails=[0.5])
    page.hover("#whole .policy .textpoint", force=True)
    assert page.text_content("#whole .hovertext") == "1: <b>on</b>"


def test_the_command_line(tmp_path, capsys):
    model, out = tmp_path / "gamble.csv", tmp_path / "out.html"
    gamble().to_table().to_csv(model, index=False)
    command = ["report", str(model), "--horizon", "1", "--json", "--out"]
    assert main([*command, str(out), "--tails", "0.25"]) == 0
    row = json.loads(capsys.readouterr().out)["tails"][1]
    assert row == pytest.approx({"tail": 0.25, "cvar": 4, "mean": 4, "cvar_if_neutral": 8}, abs=1e-2)
    page = out.read_bytes()
    assert main([*command, str(out), "--tails", "5"]) == main([*command, str(model)]) == 2
    assert (out.read_bytes(), model.read_text()[:5]) == (page, "state")


def test_a_result_in_a_notebook_and_a_terminal():
    mdp = gamble(MARKUP + "\x1b[2J")
    best = rm.solve(mdp, rm.CVaR(0.25))
    assert "<img" not in best._repr_html_()
    assert "\x1b" not in str(best)
    for shown in (best._repr_html_(), str(best)):
        assert all(words in shown for words in ("CVaR(tail=0.25)", "(a cost)", "safe", "The budget opens at"))
    for spread in (rm.distribution(mdp, best.policy), rm.simulate(mdp, best.policy, seed=0)):
        assert spread._repr_html_().count("<td>4</td>") == 7


def test_a_constrained_result_shows_its_constraints():
    limited = rm.solve(gamble(), rm.Mean(), subject_to=[rm.AtMost(rm.Mean(), 3)])
    assert ["AtMost(Mean(),", "3)", "3", "2", "0"] in [line.split() for line in str(limited).splitlines()]


def test_a_long_policy_shows_its_first_rules():
    policy = rm.solve(rm.worlds.line(horizon=50), rm.Mean()).policy
    lines = str(policy).splitlines()
    assert [line.split() for line in lines[2:22]] == policy.table().head(20).astype(str).to_numpy().tolist()
    assert "430 more rules" in lines[22]
