"""Our results beside the authors'."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from riskmdp.model.labels import spell
from riskmdp.papers.peril.results import Results

_TEXT, _STORED = "the paper", "the authors' stored results"
_CONVERGED = "the authors' method run to convergence; their stored results stop short of it by up to {}"
# At the levels 0, 0.05, 0.1, 0.3, 0.6 and 1: nested, and then precommitted.
_STARTS = {
    "uniform": ([-5.103, -5.103, -5.103, -5.103, -2.855, 0.251], [-5.103, -3.690, -2.711, -1.409, -0.569, 0.251]),
    "line": ([-5.103, -4.2928, -1.6672, 3.9556, 5.6811, 7.2154], [-5.103, 4.8082, 5.0204, 5.6288, 6.0393, 7.2154]),
    "cliff": ([-0.81, -0.7347, -0.4989, 0.5706, 0.981, 1.1399], [-0.81, 0.6241, 0.7166, 0.9015, 1.0301, 1.1399]),
    "pit": ([-10.6288, -7.1992, -1.9422, 2.9558, 4.4508, 5.044], [-10.6288, 3.6893, 3.8662, 4.3528, 4.7214, 5.044]),
}
_WORLDS = {
    "uniform": ("3", _STORED),
    "line": ("4", _CONVERGED.format(0.001)),
    "cliff": ("5", _CONVERGED.format(0.002)),
    "pit": ("6b", _CONVERGED.format(0.09)),
}
_TREE = {
    "weight of b": 10,
    "precommitted level at b": 1,
    "precommitted share of returns": 0.1,
    "nested share of returns": 0.01,
}
_ORDERS = {
    ("6a", 1.0): "2 3 4 5 6 8 7",
    ("6a", 0.6): "2 3 8 9 7 6 5",
    ("6a", 0.3): "2 3 8 9 7 6 5",
    ("6a", 0.1): "2 3 4 5 6",
    ("6a", 0.05): "2 3 4 5 6 7",
    ("6b", 1.0): "2,1 2,7 2,6 2,5 1,5 1,4 0,4",
    ("6b", 0.1): "2,1 1,0 2,2 1,1 0,0 1,2 0,1",
    ("7", 0.3): "2@0.6 2@0.3 2@1 2@0.1 3@1 8@1",
    ("7", 0.05): "2@0.3 2@0.6 2@0.1 2@1 2@0.05 3@0.05",
}
_PARTINGS = {
    ("6a", 0.6): "The third update is a tie in the start's value, which we break by the sum of all values.",
    ("7", 0.3): "The authors' fourth update is not the greedy one: cell 3 at level 1 earns more.",
}


def comparison(results: Results) -> pd.DataFrame:
    columns = ["figure", "quantity", "paper", "ours", "agrees", "source", "note"]
    return pd.DataFrame(_rows(results), columns=columns).sort_values("figure", kind="stable")


def _rows(results: Results) -> Iterator[tuple[Any, ...]]:
    for quantity, theirs in _TREE.items():
        yield (
            "2",
            quantity,
            theirs,
            round(results.tree[quantity], 4),
            abs(results.tree[quantity] - theirs) < 1e-3,
            _TEXT,
            "",
        )
    story = " ".join(f"{cell}@{level:g}:{action}" for cell, level, action in results.slips)
    told = "5@0.3:right 4@0.6:right 3@0.6:left"
    yield "4", "cell, level and action through two slips", told, story, story == told, _TEXT, ""
    for world, (nested, precommitted) in _STARTS.items():
        (figure, source), starts = _WORLDS[world], getattr(results, world).starts
        for (level, ours), by_nesting, claimed in zip(starts.iterrows(), nested, precommitted, strict=True):
            truth = f"Its policy earns {ours.earned:.4g}; the true optimum is {ours.optimum:.4g}."
            pairs = ("nested", by_nesting, ours.nested, ""), ("precommitted", claimed, ours.claimed, truth)
            for kind, theirs, value, note in pairs:
                quantity = f"{world}, {kind} start value at {level:g}"
                yield figure, quantity, theirs, round(value, 4), abs(value - theirs) < 1e-3, source, note
    for (figure, tail), order in _ORDERS.items():
        steps = results.replays[figure][tail].steps.head(len(order.split()))
        found = " ".join(spell(row.state) + f"@{row.level:g}" * (figure == "7") for row in steps.itertuples())
        note = _PARTINGS.get((figure, tail), "")
        yield figure, f"replay order at {tail:g}", order, found, found == order, _STORED, note
