"""Lists of lists kept flat: list i is `items[first[i]:first[i + 1]]`."""

import numpy as np

_BLOCK = 1 << 15


def offsets(sizes: np.ndarray) -> np.ndarray:
    first = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=first[1:], dtype=np.int64)
    return first


def owners(first: np.ndarray) -> np.ndarray:
    """The list that each item is in."""
    return np.arange(len(first) - 1).repeat(first[1:] - first[:-1])


def spans(begin: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index of every range, as (which range, index)."""
    first = offsets(end - begin)
    which = owners(first)
    return which, np.arange(first[-1]) + (begin - first[:-1])[which]


def members(first: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every item of the given lists, as (position in `lists`, item index)."""
    return spans(first[lists], first[lists + 1])


def dot(first: np.ndarray, weights: np.ndarray, values: np.ndarray, absolute: bool = False) -> np.ndarray:
    """Each list's weighted sum. It is taken in blocks, as products for all items at once would be large."""
    sums = np.empty(len(first) - 1)
    for begin in range(0, len(sums), _BLOCK):
        edges = first[begin : begin + _BLOCK + 1]
        products = weights[edges[0] : edges[-1]] * values[edges[0] : edges[-1]]
        sums[begin : begin + _BLOCK] = np.add.reduceat(
            np.abs(products) if absolute else products, edges[:-1] - edges[0]
        )
    return sums


def greatest(first: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The index of each list's first greatest item; -1 for an empty list."""
    filled, found = np.flatnonzero(np.diff(first)), np.full(len(first) - 1, -1)
    tops = np.repeat(np.maximum.reduceat(values, first[filled]), np.diff(first)[filled])
    found[filled] = np.minimum.reduceat(np.where(values < tops, len(values), np.arange(len(values))), first[filled])
    return found


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys begins."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changed)


def stable_order(key: np.ndarray) -> np.ndarray:
    """A stable argsort of whole numbers from 0. With each one's place packed into it, a plain sort is far quicker."""
    bits = len(key).bit_length()
    if int(key.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(key, kind="stable")
    packed = (key.astype(np.int64, copy=False) << bits) | np.arange(len(key))
    packed.sort()
    return packed & ((1 << bits) - 1)


def pooled(weights: np.ndarray, *keys: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sort by the keys, first key first, and add up the weights of equal ones: (weights, *keys)."""
    order = np.lexsort(keys[::-1])
    ordered = [key[order] for key in keys]
    starts = run_starts(*ordered)
    return np.add.reduceat(weights[order], starts), *(key[starts] for key in ordered)
