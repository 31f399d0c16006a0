"""The exact CVaR of a mixture of two normal distributions."""

import math

from riskmdp.runtime.jit import inlined, kernel

_FAR = 40.0


@inlined
def below(z: float) -> float:
    return 0.5 * math.erfc(-z * math.sqrt(0.5))


@inlined
def density(z: float) -> float:
    return math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


@kernel
def normal_quantile(share: float) -> float:
    low, high = -_FAR, _FAR
    for _ in range(58):
        middle = (low + high) / 2
        low, high = (middle, high) if below(middle) < share else (low, middle)
    return low


@kernel
def mixture_cvar(
    weight: float, mean: float, spread: float, other_mean: float, other_spread: float, tail: float, z: float
) -> tuple[float, float, float, float, float]:
    """The CVaR at a tail below 1 whose normal quantile is z, and its slopes in `mean`, both spreads, and the tail.

    The slope in `other_mean` is 1 less that in `mean`. CVaR is the greatest `t - E[(t - outcome)+] / tail`, so
    the slopes are taken at a fixed t, and an error in t counts only by its square.
    """
    own, other = mean + z * spread, other_mean + z * other_spread
    low, high = min(own, other), max(own, other)
    edge = (weight * own * other_spread + (1 - weight) * other * spread) / (
        weight * other_spread + (1 - weight) * spread
    )
    for _ in range(100):
        a, b = (edge - mean) / spread, (edge - other_mean) / other_spread
        mass_a, mass_b = weight * below(a), (1 - weight) * below(b)
        height_a, height_b = weight * density(a), (1 - weight) * density(b)
        excess, rise = mass_a + mass_b - tail, height_a / spread + height_b / other_spread
        if excess * excess <= 1e-13 * tail * rise or high - low < 1e-12:
            break
        low, high = (low, edge) if excess > 0 else (edge, high)
        turn = -a * height_a / spread**2 - b * height_b / other_spread**2
        halley = edge - excess / (rise - excess * turn / (2 * rise))
        edge = halley if low < halley < high else (low + high) / 2
    shortfall = (spread * (a * mass_a + height_a) + other_spread * (b * mass_b + height_b)) / tail
    return edge - shortfall, mass_a / tail, -height_a / tail, -height_b / tail, shortfall / tail
