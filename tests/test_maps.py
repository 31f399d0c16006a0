"""Worlds from text, and their plots."""

from contextlib import suppress

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PolyCollection, QuadMesh

import riskmdp as rm
from riskmdp.planning.levels import distortion

CLIFF = """\
// The cliff
.......
.......
.......
S.....G
#CCCCC#

G = 3 terminal
C = -1 terminal  // the edge
intended = 0.9
discount = 0.9
"""
LINE = """
L2..S..1.
L = -10 terminal
2 = 2
1 = 1
move left = left 0.9, stay 0.06, right 0.04
move stay = stay 0.9, left 0.05, right 0.05
move right = right 0.9, stay 0.06, left 0.04
"""


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.to_table(), theirs.to_table())
    assert (ours.start, ours.discount, ours.horizon) == (theirs.start, theirs.discount, theirs.horizon)


@pytest.mark.parametrize(
    "text",
    [
        CLIFF,
        "\ufeff" + CLIFF.replace("\n", " \r\n"),
        CLIFF.replace(" = ", ": ").replace(" terminal", ", Terminal").replace("discount", "Discount"),
        CLIFF.replace("-1", "\N{MINUS SIGN}1.0").replace("G = 3 terminal", "G=terminal +3"),
        CLIFF.replace("S.....G", "\tS . . . . .\N{NO-BREAK SPACE}G"),
    ],
)
def test_a_file_as_people_type_it(tmp_path, text):
    (path := tmp_path / "cliff.map").write_bytes(text.encode())
    assert_same(rm.worlds.read_map(path), rm.worlds.cliff())


def test_own_moves_and_settings():
    assert_same(rm.worlds.parse_map(LINE, discount=0.9), rm.worlds.line())
    assert_same(rm.worlds.parse_map(CLIFF, discount=0.5, start="0,1"), rm.worlds.cliff(discount=0.5, start=(0, 1)))


def test_a_start_with_a_reward_is_still_the_start():
    assert (
        rm.worlds.parse_map(".S\nS = -1", horizon=2).start == rm.worlds.grid(".S", {"S": -1}, horizon=2).start == {2: 1}
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("G = 3 terminal", "", "'G'. Add that to the legend"),
        ("3 terminal", "3 termnal", "Line 8 .*'termnal' is not a number or one of"),
        ("3 terminal", "3 4", "one reward"),
        ("3 terminal", "3,5 terminal", "'3,5' is not a number"),
        ("3 terminal", "nan", "not a number"),
        ("3 terminal", "", "not a number"),
        ("intended", "slip", "Line 10 .*'intended'"),
        ("intended = 0.9", "intended = 90", "from 0 to 1"),
        ("intended = 0.9", "G = 1", "twice"),
        ("intended = 0.9", "move up = up 0.5", "add up"),
        ("discount = 0.9", "move up = up 1", "Keep one or the other"),
        ("discount = 0.9", "", "Give a discount"),
        ("S.....G", "S....G", "Make them equal"),
    ],
)
def test_bad_maps(old, new, message):
    with pytest.raises(rm.InputError, match=message):
        rm.worlds.parse_map(CLIFF.replace(old, new))


def test_cells_are_not_lost_as_a_comment():
    assert len(rm.worlds.parse_map("./S\n/ = -1", horizon=1).states) == 3
    with pytest.raises(rm.InputError, match="comment"):
        rm.worlds.parse_map("//.\n..S\n/ = -1", horizon=1)


def test_any_mangled_map_is_read_or_refused():
    random, read = np.random.default_rng(0), 0
    bits = [
        *"=:,/#S.G \n\t\0-é",
        "",
        "//",
        "move ",
        "1e999",
        "1e101",
        "wall",
        "start",
        "horizon = 3",
        "reverse: 1",
        "0",
    ]
    for _ in range(1500):
        text = [CLIFF, LINE + "horizon = 2"][random.integers(2)]
        for _ in range(random.integers(1, 4)):
            at = random.integers(len(text))
            text = text[:at] + bits[random.integers(len(bits))] + text[at + random.choice([0, 1, 1, 9]) :]
        with suppress(rm.InputError):
            table = rm.worlds.parse_map(text).to_table()
            assert np.allclose(table.groupby(["state", "action"]).probability.sum(), 1), text
            read += 1
    assert 50 < read < 1000


def test_a_world_that_cannot_fit_is_refused():
    with pytest.raises(rm.TooLarge, match="grid world"):
        rm.worlds.grid(("." * 1000 + "\n") * 1000, moves={i: {"stay": 1} for i in range(10**5)}, discount=0.5)


def test_unreadable_files(tmp_path):
    (tmp_path / "wide.map").write_text(CLIFF, encoding="utf-16")
    for name, message in (("wide.map", "UTF-8"), ("absent.map", "Check the path")):
        with pytest.raises(rm.InputError, match=message):
            rm.worlds.read_map(tmp_path / name)


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)


def tips(ax):
    """Where each arrow points, from its tail."""
    (arrows,) = (each for each in ax.collections if type(each) is PolyCollection)
    return np.array([path.vertices[3] - path.vertices[[0, 6]].mean(axis=0) for path in arrows.get_paths()])


def test_values_and_arrows_land_in_their_cells(ax):
    mdp = rm.worlds.cliff()
    best = rm.solve(mdp, rm.Mean())
    assert rm.plots.values(mdp, best.values[::-1], best.policy, ax) is ax
    (mesh,) = (each for each in ax.collections if isinstance(each, QuadMesh))
    assert (mesh.get_array()[3, 0], mesh.get_array().mask[4, 0]) == (best.values[3, 0], True)
    ways = {"right": [1, 0], "down": [0, 1]}
    assert np.sign(tips(ax).round(9)).tolist() == [ways[best.policy[s]] for s in mdp.states if s[0] < 4 and s != (3, 6)]


@pytest.mark.parametrize("nested", [True, False])
def test_only_risk_levels_have_arrows_that_change_level(ax, nested):
    mdp = rm.worlds.line()
    by_tail = {tail: distortion(mdp, rm.Nested(rm.CVaR(tail))) for tail in (0.1, 1)}
    rm.plots.transitions(by_tail if nested else rm.risk_levels(mdp, [0.1]).distortion, ax)
    assert (np.abs(tips(ax)[:, 1]) > 0.1).any() != nested


def test_replay_numbers_its_updates(ax):
    rm.replay(rm.worlds.pit(), rm.Nested(rm.CVaR(0.1)), 3).plot(ax)
    numbers = {text.get_text(): tuple(np.round(text.get_position())[::-1]) for text in ax.texts}
    assert [numbers[number] for number in "123"] == [(2, 1), (1, 0), (2, 2)]


def test_plots_need_a_grid(ax):
    mdp = rm.MDP.from_table(rm.worlds.line().to_table(), discount=0.9)
    with pytest.raises(rm.InputError, match="grid world"):
        rm.plots.values(mdp, rm.solve(mdp, rm.Mean()).values, ax=ax)


def test_a_large_world_gets_fewer_and_larger_arrows(ax):
    mdp = rm.worlds.grid(("." * 210 + "\n") * 6, discount=0.5)
    rm.plots.values(mdp, dict.fromkeys(mdp.states, 1), dict.fromkeys(mdp.states, "right"), ax)
    (arrows,) = [drawn.get_paths() for drawn in ax.collections if isinstance(drawn, PolyCollection)]
    assert len(arrows) == 2 * 70 and np.ptp(arrows[0].vertices[:, 0]) > 1
