"""Every public call, flag, JSON key, port and register of a release is still there."""

import re
from pathlib import Path

import pytest

from released.surface import surface
from zeropoint.api.migration.version_2 import stored_name


def migrated(line):
    """A name of a version 2 program file as it is now, unless the migration takes it apart."""
    kinds = "Optimizations|Address|Host(Call|Kernel|Step)|Curve|Operation|Unary|Lookup|Table"
    fields = (
        r"Program( needs|\.(optimizations|offsets|memory_bytes))|HostSegment( needs|\.[^s]|\.st)"
    )
    if re.match(rf"stored (({kinds})\b|{fields})", line):
        return None
    return re.sub(r"^stored (\w+)", lambda found: f"stored {stored_name(found[1])}", line)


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
    # A .zpx file's calls of kernels are made anew, and a C program carries its own.
    recorded = {line for line in recorded if not line.startswith("kernel ")}
    recorded = set(filter(None, map(migrated, recorded)))
    assert sorted(recorded - set(surface())) == []
