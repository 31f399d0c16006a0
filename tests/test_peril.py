"""Gagne & Dayan's results."""

import brute_levels
import pandas as pd
import pytest
from pytest import approx

import riskmdp as rm
from riskmdp.papers.peril import reproduce
from riskmdp.papers.peril.results import Results

LEVELS = [0, 0.05, 0.1, 0.3, 0.6, 1]


@pytest.fixture(scope="module")
def results():
    return Results()


@pytest.mark.parametrize(
    ("world", "policy", "values", "within"),
    [
        ("line", None, [-5.1030, 4.8082, 5.0204, 5.6288, 6.0393, 7.2154], 1e-4),
        ("cliff", None, [-0.8100, 0.6241, 0.7166, 0.9015, 1.0301, 1.1399], 1e-4),
        ("pit", None, [-10.6288, 3.6893, 3.8662, 4.3528, 4.7214, 5.0440], 1e-4),
        ("line", "uniform", [-5.103, -3.690, -2.711, -1.409, -0.569, 0.251], 1e-3),
    ],
)
def test_start_values(world, policy, values, within):
    mdp = rm.worlds.BUILT_IN[world]()
    found = rm.risk_levels(mdp, LEVELS, policy)
    assert found.start.tolist() == approx(values, abs=within)
    assert found.values.loc[next(iter(mdp.start))].tolist() == approx(values, abs=within)


@pytest.mark.parametrize(
    ("figure", "tail", "order", "values"),
    [
        ("6a", 1, [2, 3, 4, 5, 6, 8, 7], [2.278, 3.415, 4.943, 7.121, 7.183, 7.185, 7.187]),
        ("6a", 0.3, [2, 3, 8, 9, 7, 6, 5], [0, 0, 0, 0, 0, 0, 3.398]),
        ("6a", 0.1, [2, 3, 4, 5, 6], [-2.536, -2.205, -1.917, -1.667, -1.667]),
        ("6a", 0.05, [2, 3, 4, 5, 6, 7], [-4.623, -4.510, -4.400, -4.293, -4.293, -4.293]),
        (
            "6b",
            1,
            [(2, 1), (2, 7), (2, 6), (2, 5), (1, 5), (1, 4), (0, 4)],
            [-0.177, 0.132, 0.528, 0.978, 1.617, 2.531, 3.942],
        ),
        (
            "6b",
            0.1,
            [(2, 1), (1, 0), (2, 2), (1, 1), (0, 0), (1, 2), (0, 1)],
            [-10.629, -6.727, -6.727, -6.727, -5.354, -5.354, -4.035],
        ),
        (
            "7",
            0.05,
            [(2, 0.3), (2, 0.6), (2, 0.1), (2, 1), (2, 0.05), (3, 0.05)],
            [-3.233, -1.993, -1.430, -1.137, -0.960, -0.573],
        ),
    ],
)
def test_replay_orders(results, figure, tail, order, values):
    steps = results.replays[figure][tail].steps.head(len(order))
    assert list(zip(steps.state, steps.level, strict=True) if figure == "7" else steps.state) == order
    assert steps.value.tolist() == approx(values, abs=1e-3)


def line_replayer(levels, column, *combine):
    mdp = rm.worlds.line()
    return brute_levels.Replayer(
        brute_levels.Recursion(brute_levels.from_grid(mdp), levels, *combine), column, mdp.states
    )


def test_the_authors_order_at_tail_0_6_parts_from_ours_at_a_tie(results):
    assert results.replays["6a"][0.6].steps.state.tolist()[:3] == [2, 3, 4]
    replayer = line_replayer([None], 0, brute_levels.by_measure(rm.CVaR(0.6)))
    for cell in (2, 3):
        replayer.update(((0, cell), 0))
    ours, theirs = (replayer.tried(((0, cell), 0))[0] for cell in (4, 8))
    assert ours[0] == approx(theirs[0], abs=1e-10)
    assert ours[1] > theirs[1]


def test_the_authors_fourth_update_at_level_0_3_is_not_greedy(results):
    steps = results.replays["7"][0.3].steps.head(4)
    assert list(zip(steps.state, steps.level, strict=True)) == [(2, 0.6), (2, 0.3), (2, 1), (3, 1)]
    replayer = line_replayer(LEVELS, 3)
    replayer.policy |= {((0, 2), column): ["stay"] for column in (3, 4, 5)}
    replayer.beliefs[0, 2] = results.replays["7"][0.3].first(3).beliefs.loc[2].to_numpy()
    theirs, ours = (replayer.tried(node)[0][0] for node in (((0, 2), 2), ((0, 3), 5)))
    assert (theirs, ours, steps.value[3]) == approx((0.4036, 0.4137, 0.4137), abs=1e-4)


def test_two_slips_turn_the_agent_left(results):
    assert results.slips == [(5, 0.3, "right"), (4, 0.6, "right"), (3, 0.6, "left")]


def test_the_tree_counts_ten_per_cent_or_one(results):
    tree = results.tree
    assert (tree["weight of b"], tree["precommitted level at b"]) == approx((10, 1))
    assert (tree["precommitted value"], tree["nested value"]) == approx((-1.5, -1.5 - 0.5 * 1.754983))
    assert (tree["precommitted share of returns"], tree["nested share of returns"]) == approx((0.1, 0.01), abs=1e-4)


def test_the_whole_reproduction(tmp_path):
    written = reproduce(tmp_path)
    assert sorted(written) == sorted(tmp_path.iterdir())
    assert all((tmp_path / f"figure{number}.png").stat().st_size > 20_000 for number in range(1, 8))
    comparison = pd.read_csv(tmp_path / "comparison.csv")
    assert comparison[~comparison.agrees].quantity.tolist() == ["replay order at 0.6", "replay order at 0.3"]
    starts = pd.read_csv(tmp_path / "start-values.csv").set_index(["world", "level"])
    assert starts.loc["line", 0.05].tolist() == approx([4.8082, 4.39, 4.4183, -4.2928], abs=0.01)
