"""Rows that differ only by a sure reward share their work."""

import random

import brute
import brute_cycles
import campaign
import pytest

import riskmdp as rm
from riskmdp.planning import afterstates


def store(seed):
    """Each order has its own price, and leads to one of three lotteries. One order is nearly like another."""
    rng, states = random.Random(seed), range(5)
    lotteries = [[(rng.choice(states), 1 / 8, r, rng.random() < 0.2) for r in range(-4, 4)] for _ in range(3)]

    def order():
        price = rng.randint(-1, 1)
        return [(s, p, r + price, ends) for s, p, r, ends in rng.choice(lotteries)]

    rows = {state: {action: order() for action in range(6)} for state in states}
    following, p, reward, ends = rows[0][0][-1]
    rows[0][0][-1] = following, p, reward + 2e-7, ends
    return brute.Toy([rows], {0: 0.5, 1: 0.5}, 0.25, None)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("measure", [rm.VaR(0.2), rm.VaR(0.6), campaign.UTILITIES[0]])
def test_against_a_lattice_of_budgets(seed, measure):
    model = store(seed)
    assert len(afterstates.halves(model.mdp().process.pooled()).drawing.mean_reward) == 4
    best = rm.solve(model.mdp(), measure)
    assert campaign.attainable(model, measure) <= best.bounds[1] + 1e-9
    assert measure(*zip(*brute_cycles.hopeful(model, best.policy, 1), strict=True)) >= best.value - 1e-9
