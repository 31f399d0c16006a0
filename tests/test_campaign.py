import campaign
import pytest


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_a_slice_of_the_campaign(first):
    assert campaign.verdicts(range(first, first + 50)) == {"right": 50}


@pytest.mark.parametrize("seed", [14969, 57062, 81055, 92788, 94791])
def test_models_where_rounding_decides(seed):
    campaign.check(seed)
