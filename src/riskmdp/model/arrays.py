"""Outcomes from arrays laid out as QuantEcon or pymdptoolbox has them."""

from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, TooLarge
from riskmdp.model.labels import Labels
from riskmdp.model.outcomes import Outcomes
from riskmdp.runtime import memory

_LAYOUTS = {"quantecon": "quantecon", "mdptoolbox": "mdptoolbox", "pymdptoolbox": "mdptoolbox"}
_SMALLER = "Use fewer states, actions or outcomes, and number them from 0."


def outcomes_from_arrays(
    transitions: Any, paid: Any, pays: str, layout: str | None, s_indices: Any, a_indices: Any
) -> Outcomes:
    if layout is not None and layout not in _LAYOUTS:
        raise InputError(f"Unknown layout {layout!r}. Use 'quantecon' or 'mdptoolbox'.")
    matrix, shape = _stacked(transitions, "transitions")
    pairs, size = matrix.shape
    if len(shape) == 2:
        state, action = _given_pairs(shape, s_indices, a_indices)
    elif _action_first(shape, "mdptoolbox" if _is_sparse_list(transitions) else _LAYOUTS.get(layout or "")):
        action, state = np.divmod(np.arange(pairs), size)
    else:
        state, action = np.divmod(np.arange(pairs), shape[1])
    width = int(action.max()) + 1
    memory.require(60.0 * matrix.nnz + 40.0 * (size + width), "This model", _SMALLER)

    entries = matrix.tocoo()
    pair, next_state, probability = entries.row, entries.col, entries.data
    table, paid_shape = _stacked(paid, f"{pays}s", vector=True)
    removed = np.zeros(pairs, bool)
    if paid_shape == shape and (len(shape) == 3 or shape != (size, width)):
        signal = np.asarray(table[pair, next_state], float)
    else:
        flat = table.toarray().ravel()
        if paid_shape == (size, width):
            by_pair = flat[state * width + action]
        elif paid_shape == (pairs,) and len(shape) == 2:
            by_pair = flat
        elif paid_shape == (size,):
            by_pair = flat[state]
        else:
            raise InputError(
                f"The {pays}s have shape {paid_shape}. With transitions of shape {shape}, give "
                f"{(pairs,) if len(shape) == 2 else (size,)}, {(size, width)} or {shape}."
            )
        removed = by_pair == (-np.inf if pays == "reward" else np.inf)
        signal = by_pair[pair]
    for empty in np.flatnonzero((np.diff(matrix.indptr) == 0) & ~removed)[:1]:
        raise InputError(
            f"The probabilities of state {state[empty]}, action {action[empty]} add up to 0, not 1. Fill them "
            f"in, or remove the action with a {pays} of {'-inf' if pays == 'reward' else 'inf'}."
        )
    outcomes = Outcomes(
        Labels(pd.RangeIndex(size, name="state"), "state"),
        Labels(pd.RangeIndex(width, name="action"), "action"),
        state.astype(np.int32)[pair],
        action.astype(np.int32)[pair],
        next_state.copy(),
        probability,
        {pays: signal},
        np.zeros(len(pair), bool),
        np.zeros(len(pair), np.int8),
    )
    if removed.all():
        raise InputError(f"Every action has an infinite {pays}. Leave at least one that is finite.")
    return outcomes.take(np.flatnonzero(~removed[pair])) if removed.any() else outcomes


def _is_sparse_list(array: Any) -> bool:
    listed = isinstance(array, list | tuple) or getattr(array, "dtype", None) == np.dtype(object)
    return listed and any(hasattr(item, "tocsr") for item in array)


def _stacked(array: Any, name: str, vector: bool = False) -> tuple[Any, tuple[int, ...]]:
    """The array as a sparse matrix whose columns are its last axis, and its original shape."""
    from scipy import sparse

    try:
        if _is_sparse_list(array):
            blocks = [sparse.csr_array(block, dtype=float) for block in array]
            if len({block.shape for block in blocks}) > 1:
                raise ValueError("the matrices differ in shape")
            return sparse.vstack(blocks, format="csr"), (len(blocks), *blocks[0].shape)
        if not sparse.issparse(array):
            array = np.asarray(array)
        if array.ndim not in ((1, 2, 3) if vector else (2, 3)) or 0 in array.shape:
            raise ValueError(f"they have shape {array.shape}")
        if not sparse.issparse(array):
            memory.require(40 * int(np.count_nonzero(array)), f"Listing the {name}", _SMALLER)
        return sparse.csr_array(array.reshape(-1, array.shape[-1]), dtype=float), array.shape
    except TooLarge:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} are not a usable array: {error}. See MDP.from_arrays for shapes.") from None


def _action_first(shape: tuple[int, ...], layout: str | None) -> bool:
    fits = [name for name, axis in (("quantecon", 0), ("mdptoolbox", 1)) if shape[axis] == shape[2]]
    fits = [name for name in fits if layout in (None, name)]
    if len(fits) == 1 or (fits and shape[2] == 1):
        return fits[0] == "mdptoolbox"
    tried = f"layout {layout!r}" if layout else "either layout"
    problem = "fit both layouts" if fits else f"do not fit {tried}"
    raise InputError(
        f"Transitions of shape {shape} {problem}. Give layout='quantecon' for (state, action, next state), "
        f"or layout='mdptoolbox' for (action, state, next state)."
    )


def _given_pairs(shape: tuple[int, ...], s_indices: Any, a_indices: Any) -> tuple[np.ndarray, np.ndarray]:
    state, action = np.asarray(s_indices), np.asarray(a_indices)
    if not all(index.shape == shape[:1] and index.dtype.kind in "iu" for index in (state, action)):
        raise InputError(
            f"Transitions of shape {shape} are read as (pair, next state). Give s_indices and a_indices, "
            f"each with {shape[0]} whole numbers."
        )
    if min(state.min(), action.min()) < 0 or state.max() >= shape[1]:
        raise InputError(f"s_indices must run from 0 to {shape[1] - 1}, and a_indices from 0 up.")
    return state.astype(np.int64), action.astype(np.int64)
