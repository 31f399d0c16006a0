import random

import campaign
import pytest


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_a_slice_of_the_campaign(first):
    assert campaign.verdicts(range(first, first + 50)) == {"right": 50}


@pytest.mark.parametrize("seed", [14969, 57062, 81055, 92788, 94791, 76970, 97350])
def test_models_where_rounding_decides(seed):
    campaign.check(seed)


@pytest.mark.parametrize("seed", [40, 96, 360, 2106, 2382, 2706, 3667, 13886])
def test_loops_where_rounding_decides_or_the_agent_can_dawdle(seed):
    campaign.undiscounted(random.Random(seed), seed)
