import pytest

from zeropoint.isa.config import SMALL
from zeropoint.sim.device import open_device


@pytest.fixture
def small_device():
    with open_device(SMALL, seed=1) as opened:
        yield opened
