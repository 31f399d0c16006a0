"""Slow answers for small models with cycles and no horizon, which share no code with riskmdp.

Each takes a `brute.Toy` whose rewards are of order 1.
"""

import copy
import heapq
import itertools
import math
from fractions import Fraction

import numpy as np

# Undiscounted totals are followed this far from 0.
REACH = 40


def _flat(model):
    """Each outcome's row, next state (-1 for the end), probability and reward; and each state's first row."""
    states = list(model.rows[0])
    rows = [row for actions in model.rows[0].values() for row in actions.values()]
    outcomes = [(i, -1 if e else states.index(s), p, r) for i, row in enumerate(rows) for s, p, r, e in row]
    first = np.cumsum([0, *map(len, model.rows[0].values())])[:-1]
    return *map(np.array, zip(*outcomes, strict=True)), first


def _start(model):
    return np.array([model.start.get(state, 0.0) for state in model.rows[0]])


def _extent(model):
    return np.abs(_flat(model)[3]).max() / (1 - model.discount)


def least_loss(model, slopes):
    """Thresholds t, and for each a loss `E[loss(t - return)]` that some policy keeps within.

    The loss has the two `slopes` on either side of 0; with None, it is 1 above 0. With whole rewards and a discount
    of 1/2 or 1/4, budgets stay on the grid, and this is the least loss. Otherwise they are rounded against us.
    """
    row, following, chance, reward, first = _flat(model)
    extent = _extent(model)
    spacing = 2.0 ** math.ceil(math.log2(extent + 1)) / 1024
    budgets = spacing * np.arange(-1025, 1026)

    def loss(x):
        return (x > 0) * 1.0 if slopes is None else np.maximum(slopes[0] * x, slopes[1] * x)

    onward = (budgets - reward[:, None]) / model.discount
    place = np.clip(np.ceil(onward / spacing) + 1025, 0, 2050).astype(int)
    beyond = 0.0 if slopes is None else loss(onward - np.clip(onward, budgets[0], budgets[-1]))
    ended, shrink = loss(budgets - reward[:, None]), 1.0 if slopes is None else model.discount
    table = np.tile(loss(budgets + extent), (len(first), 1))
    weights = (row == np.arange(row.max() + 1)[:, None]) * chance
    for _ in range(math.ceil(math.log(1e-5) / math.log(model.discount))):
        after = np.where(following[:, None] < 0, ended, shrink * (table[following[:, None], place] + beyond))
        table = np.minimum.reduceat(weights @ after, first)
    return budgets, _start(model) @ table


def entropic(model, aversions, steps):
    """For each aversion, the best entropic value of the first steps, and the least that the rest can add."""
    row, following, chance, reward, first = _flat(model)
    begins, values = np.flatnonzero(np.diff(row, prepend=-1)), np.zeros((len(first) + 1, len(aversions)))
    values[:-1] = -_extent(model)

    def risk(worth, chances, begins, owner, aversion):
        extreme = np.maximum.reduceat(-aversion * worth, begins)
        exponent = -aversion * worth - extreme[owner]
        total, less_one = (np.add.reduceat(chances[:, None] * f(exponent), begins) for f in (np.exp, np.expm1))
        return -(extreme + np.where(total > 0.5, np.log1p(np.maximum(less_one, -0.6)), np.log(total))) / aversion

    for step in reversed(range(steps)):
        worth = reward[:, None] + model.discount * values[following]
        values[:-1] = np.maximum.reduceat(risk(worth, chance, begins, row, aversions * model.discount**step), first)
    starts = np.flatnonzero(_start(model))
    return risk(values[starts], _start(model)[starts], [0], np.zeros(len(starts), int), aversions)[0]


def hopeful(model, policy, scale, branches=600):
    """Atoms no worse than what an agent gets: the weightiest histories are played, and the rest end at their best."""
    rows, atoms, ticket = model.rows[0], [], itertools.count()
    best = dict.fromkeys(rows, _extent(model))
    for _ in range(30):
        best = {
            state: max(r + (0 if e else model.discount * best[s]) for row in actions.values() for s, _, r, e in row)
            for state, actions in rows.items()
        }
    agents = {state: policy.agent(seed=0) for state in model.start}
    waiting = sorted((-p, next(ticket), p, 1.0, 0.0, s, agents[s], agents[s].start(s)) for s, p in model.start.items())
    while waiting and next(ticket) < 3 * branches:
        _, _, mass, weight, total, state, agent, action = heapq.heappop(waiting)
        for following, p, reward, ends in rows[state][action]:
            if ends or weight < 1e-13:
                atoms.append((total + weight * (reward + (0 if ends else best[following])), mass * p))
                continue
            branch, faded = copy.copy(agent), weight * model.discount
            move = following, branch, branch.step(scale * reward, following)
            heapq.heappush(
                waiting, (-((mass * p) ** 0.5) * faded, next(ticket), mass * p, faded, total + weight * reward, *move)
            )
    return atoms + [(total + weight * best[state], mass) for _, _, mass, weight, total, state, _, _ in waiting]


def from_residual(model, measure, result, scale, own):
    """Bounds on a nested value, from one backup of a result's values: the best value or, if `own`, its policy's."""
    values, discount = (result.values / scale).to_dict(), model.discount
    after = {
        state: max(
            measure([(r + (0 if ends else discount * values[s]), p) for s, p, r, ends in row])
            for action, row in actions.items()
            if not own or action == result.policy[state]
        )
        for state, actions in model.rows[0].items()
    }
    changes = [0, *(after[state] - values[state] for state in after)]
    start, noise = measure([(after[s], p) for s, p in model.start.items()]), 1e-14 * _extent(model)
    return start + (min(changes) - noise) / (1 - discount), start + (max(changes) + noise) / (1 - discount)


def can_swing(model):
    """Whether any outcome that lets the episode go on is a gain, without which a total cannot be undefined."""
    _, following, _, reward, _ = _flat(model)
    return (reward[following >= 0] > 0).any()


def _solved(matrix):
    """Gauss-Jordan elimination of exact rows, whose last entries are the right-hand side."""
    for i, pivot in enumerate(matrix):
        pivot[:] = [entry / pivot[i] for entry in pivot]
        for other in matrix:
            if other is not pivot and other[i]:
                other[:] = [entry - other[i] * by for entry, by in zip(other, pivot, strict=True)]
    return [row[-1] for row in matrix]


def nested_cvar(model, tail, policy=None):
    """In fractions, by strategy iteration. A discount of 1 is taken as 1 - 1e-60, so that huge means infinite."""
    states, discount = list(model.rows[0]), min(Fraction(model.discount), 1 - Fraction(1, 10**60))
    tail = Fraction(tail).limit_denominator(10**6) or Fraction(1, 10**200)
    values = dict.fromkeys(states, Fraction(0))

    def distorted(row):
        """Its value, and the weight that nature puts on each outcome."""
        chances = [Fraction(p).limit_denominator(10**13) for _, p, _, _ in row]
        worths = [Fraction(r) + (0 if ends else discount * values[s]) for s, _, r, ends in row]
        left, weights = tail, [0] * len(row)
        for i in sorted(range(len(row)), key=worths.__getitem__):
            weights[i] = min(chances[i] / sum(chances), left) / tail
            left -= weights[i] * tail
        return sum(map(Fraction.__mul__, worths, weights)), weights

    chosen = policy or {state: next(iter(actions)) for state, actions in model.rows[0].items()}
    while True:
        matrix = [[Fraction(state == other) for other in [*states, None]] for state in states]
        for line, state in zip(matrix, states, strict=True):
            row = model.rows[0][state][chosen[state]]
            for (following, _, reward, ends), weight in zip(row, distorted(row)[1], strict=True):
                line[states.index(following)] -= 0 if ends else discount * weight
                line[-1] += weight * Fraction(reward)
        values = dict(zip(states, _solved(matrix), strict=True))
        scores = {s: {a: distorted(row)[0] for a, row in model.rows[0][s].items()} for s in states}
        if all(scores[state][chosen[state]] == values[state] for state in states):
            if policy or all(max(scores[state].values()) == values[state] for state in states):
                discount = 1
                return float(distorted([(s, p, 0, False) for s, p in model.start.items()])[0])
            chosen = {state: max([chosen[state], *scores[state]], key=scores[state].get) for state in states}


def least_total_shortfall(model):
    """As `least_loss` for the plain shortfall, with whole rewards and no discount: policy iteration over budgets."""
    row, following, chance, reward, first = _flat(model)
    budgets, leak = np.arange(-REACH, REACH + 1), 1e-9
    onward = budgets - reward[:, None].astype(int)
    kept, width, going = np.clip(onward, -REACH, REACH), len(budgets), following >= 0
    paid = np.where(going[:, None], np.maximum(onward - kept, 0) + leak * np.maximum(kept, 0), np.maximum(onward, 0))
    costs, moves = np.zeros((row.max() + 1, width)), np.zeros((row.max() + 1, width, len(first) * width))
    np.add.at(costs, row, chance[:, None] * paid)
    for i in np.flatnonzero(going):
        moves[row[i], np.arange(width), following[i] * width + kept[i] + REACH] += (1 - leak) * chance[i]
    chosen, ends = np.repeat(first[:, None], width, 1), [*first[1:], len(costs)]
    for _ in range(30):
        picked = chosen.ravel(), np.tile(np.arange(width), len(first))
        table = np.linalg.solve(np.eye(chosen.size) - moves[picked], costs[picked])
        scores = costs + moves @ table
        best = np.array([begin + scores[begin:end].argmin(0) for begin, end in zip(first, ends, strict=True)])
        better = np.take_along_axis(scores, best, 0) < np.take_along_axis(scores, chosen, 0) * (1 - 1e-13) - 1e-13
        if not better.any():
            break
        chosen = np.where(better, best, chosen)
    return budgets, _start(model) @ table.reshape(-1, width)


def totals(model, policy, scale):
    """What an agent gets in the end, with whole rewards and no discount; None if its totals can pass `REACH`."""
    agents = {state: policy.agent(seed=0) for state in model.start}
    places = {(state, 0): (agent, agent.start(state)) for state, agent in agents.items()}
    order, links = list(places), []
    for state, total in order:
        agent, action = places[state, total]
        if state is None or abs(total) > REACH:
            links.append(((state, total), (state, total), 1.0))
            continue
        for following, p, reward, ends in model.rows[0][state][action]:
            if (place := (None if ends else following, total + int(reward))) not in places:
                branch = copy.copy(agent)
                places[place] = branch, None if ends else branch.step(scale * reward, following)
                order.append(place)
            links.append(((state, total), place, p))
    index, chain = {place: i for i, place in enumerate(order)}, np.zeros((len(order), len(order)))
    for origin, target, p in links:
        chain[index[origin], index[target]] += p
    for _ in range(22):
        chain = chain @ chain
    atoms = list(zip((total for _, total in order), list(model.start.values()) @ chain[: len(agents)], strict=True))
    return None if sum(p for total, p in atoms if abs(total) > REACH) > 1e-9 else [(t, p) for t, p in atoms if p > 0]
