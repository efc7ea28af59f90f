"""Every public call, flag, JSON key, port and register of a release is still there."""

from pathlib import Path

import pytest

from released.surface import surface


@pytest.mark.ci
def test_nothing_that_was_released_has_gone_or_changed():
    recorded = {
        line
        for path in Path(__file__).parent.glob("*/surface.txt")
        for line in path.read_text().splitlines()
    }
    assert len(recorded) > 1000
    # Firmware only gives these room. The stored firmware uses the members that are its to use.
    recorded = {line for line in recorded if not line.endswith(("} zp_device;", "} zp_cache;"))}
    assert sorted(recorded - set(surface())) == []
