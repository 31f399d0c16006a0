"""Grid worlds: values with policy arrows, distorted transitions, and the order of replay."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.io.rules import first_rules
from riskmdp.model.mdp import MDP
from riskmdp.plots.board import Board
from riskmdp.policies.plain import as_policy

if TYPE_CHECKING:
    from riskmdp.planning.levels import Distortion
    from riskmdp.replays import Replay

_FAINTEST = 0.01
_MOST_NUMBERED = 400


def values(
    mdp: MDP, table: Any, policy: Any = None, ax: Any = None, *, limit: float | None = None, colorbar: bool = True
) -> Any:
    """Values by state, or states x levels, as colours from `-limit` to `limit`, with a policy's arrows.

    `policy` is any policy, or a table of actions laid out as the values are, where a tuple shows a tie.
    With a horizon the arrows are for the first step, and with a budget for the opening one.
    """
    board = _shaded(mdp, table, ax, limit, colorbar)
    if policy is not None:
        _draw_actions(board, _rules(board, policy))
    return board.ax


def transitions(
    distortion: "Distortion | Mapping[float, Distortion]",
    ax: Any = None,
    *,
    limit: float | None = None,
    colorbar: bool = True,
) -> Any:
    """Distorted transitions as arrows, and as rings where they stay put, with widths that show their chances.

    Give the distortion of risk levels, whose arrows go to the nearest level; or of a nested objective; or
    several of those as `{tail: distortion}`.
    """
    if isinstance(distortion, Mapping):
        mdp = next(iter(distortion.values())).mdp
        table = pd.DataFrame({tail: each.values for tail, each in distortion.items()})
        moves = pd.concat(each.transitions.assign(level=tail, next_level=tail) for tail, each in distortion.items())
    elif hasattr(distortion, "transitions"):
        mdp, table, moves = distortion.mdp, distortion.values, distortion.transitions
    else:
        raise InputError("Give risk_levels(...).distortion or distortion(...) to plot.")
    board = _shaded(mdp, table, ax, limit, colorbar)
    moves = _first_step(moves[~moves.terminal | (moves.state != moves.next_state)])
    ends = {
        "state": board.codes(moves.state),
        "panel": board.panel(moves.get("level", np.zeros(len(moves)))),
        "next_state": board.codes(moves.next_state),
        "next_panel": board.panel(moves.get("next_level", np.zeros(len(moves)))),
    }
    pooled = pd.DataFrame(ends).assign(chance=moves.distorted.to_numpy()).groupby(list(ends), as_index=False).sum()
    pooled = pooled[pooled.chance >= _FAINTEST]
    begin, end = board.at(pooled.state, pooled.panel), board.at(pooled.next_state, pooled.next_panel)
    chance, length = pooled.chance.to_numpy(), np.linalg.norm(end - begin, axis=1, keepdims=True)
    going = length[:, 0] > 0
    along = (end - begin)[going] / length[going]
    aside = 0.13 * along[:, ::-1] * (-1, 1)  # so that arrows in opposite directions pass each other
    look: dict[str, Any] = {"facecolors": "#4d4d4d", "linewidths": 0, "zorder": 3}
    board.arrows(
        begin[going] + 0.27 * along + aside, end[going] - 0.27 * along + aside, 0.014 + 0.09 * chance[going], **look
    )
    rings = {"facecolors": "none", "linewidths": 0.3 + 1.8 * chance[~going], "zorder": 3}
    board.circles(begin[~going] + (0.31 * (board.geometry.shape[0] > 1), 0.31), 0.2, edgecolors="#4d4d4d", **rings)
    return board.ax


def replay(
    replayed: "Replay | Mapping[float, Replay]", ax: Any = None, *, limit: float | None = None, colorbar: bool = True
) -> Any:
    """Each update's number and new actions, over the beliefs that they leave. Several go as `{tail: replay}`."""
    if isinstance(replayed, Mapping):
        mdp = next(iter(replayed.values())).mdp
        table = pd.DataFrame({tail: each.beliefs for tail, each in replayed.items()})
        steps = pd.concat(each.steps.assign(level=tail) for tail, each in replayed.items())
    elif hasattr(replayed, "beliefs"):
        mdp, table, steps = replayed.mdp, replayed.beliefs, replayed.steps
    else:
        raise InputError("Give what replay(...) returns to plot.")
    board = _shaded(mdp, table, ax, limit, colorbar, "Believed value")
    steps = steps.assign(code=board.codes(steps.state), panel=board.panel(steps.level), number=steps.index + 1)
    steps = steps[~steps.idle]
    last = steps.drop_duplicates(["code", "panel"], keep="last")
    _draw_actions(board, last[["state", "level"]].assign(action=last.actions))
    for (state, panel), numbers in steps[steps.number <= _MOST_NUMBERED].groupby(["code", "panel"]).number:
        text = ",".join(map(str, numbers[:2])) + "+" * (len(numbers) > 2)
        look = {"ha": "right", "va": "bottom", "fontweight": "bold", "zorder": 6}
        board.ax.text(
            *(board.at(state, panel) + 0.47), text, fontsize=board.font(8.5 if len(text) < 3 else 6.5), **look
        )
    return board.ax


def _shaded(mdp: MDP, table: Any, ax: Any, limit: float | None, colorbar: bool, label: str = "Value") -> Board:
    if not isinstance(table, pd.DataFrame | pd.Series | Mapping):
        raise InputError(f"Give values by state, such as a nested result's .values, not {type(table).__name__}.")
    board = Board(mdp, table.columns.tolist() if isinstance(table, pd.DataFrame) else None, ax)
    table = table[board.levels] if isinstance(table, pd.DataFrame) else pd.Series(table).to_frame()
    shades = np.full((len(mdp.state_labels), len(board.levels)), np.nan)
    shades[board.codes(table.index)] = table.to_numpy(float)
    board.shade(shades, limit, colorbar, label)
    return board


def _first_step(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.step == 0] if "step" in table else table


def _rules(board: Board, policy: Any) -> pd.DataFrame:
    """The columns state, action and perhaps level."""
    if isinstance(policy, pd.DataFrame):
        rules = [(state, level, action) for level in policy for state, action in policy[level].items()]
        return pd.DataFrame(rules, columns=["state", "level", "action"])
    if isinstance(policy, pd.Series) and any(isinstance(action, tuple) for action in policy):
        return pd.DataFrame(policy.items(), columns=["state", "action"])
    policy = as_policy(board.mdp, policy)
    if policy.budget is None:
        opening = first_rules(policy, len(policy.states))
        if policy.memory is None or "level" in opening:
            return opening
    agent, states = policy.agent(seed=0), board.mdp.state_labels.index[board.has_arrow]
    return pd.DataFrame([(state, agent.start(state)) for state in states], columns=["state", "action"])


def _draw_actions(board: Board, rules: pd.DataFrame) -> None:
    rules = rules.explode("action").dropna(subset="action")
    if "level" not in rules:
        rules = rules.merge(pd.DataFrame({"level": board.levels}), how="cross")
    elif not np.isnan(board.levels[0]):
        rules = rules[rules.level.isin(board.levels)]
    elif rules.level.nunique() > 1:
        raise InputError("This policy differs by level. Give values by level too, or one column of its actions.")
    board.actions(board.codes(rules.state), board.panel(rules.level), rules.action.tolist())
