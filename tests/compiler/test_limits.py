"""A program's limits are met before any of its tiles is made."""

import numpy as np
import pytest

from support.graphs import chain, constant, conv, program_of, tensor
from zeropoint.compiler.emit import runs, segments
from zeropoint.errors import InputError
from zeropoint.model.graph import Graph


@pytest.fixture(autouse=True)
def no_tiles(monkeypatch):
    monkeypatch.setattr(runs, "run_task", lambda *_: pytest.fail("a tile was made"))


def widening(x):
    return conv(x, constant(np.ones((64, 1, 1, 1))))


def test_too_much_memory_is_refused_with_its_size():
    x = tensor((1, 1024, 1024, 1))
    layers = tuple(widening(x) for _ in range(17))
    with pytest.raises(InputError, match="at least 1,089 MiB, and the limit is 1,024 MiB"):
        program_of(Graph((x,), tuple(layer.output for layer in layers), layers))


def test_too_many_tiles_are_refused_with_their_count(monkeypatch):
    monkeypatch.setattr(segments, "TILE_LIMIT", 10)
    with pytest.raises(InputError, match=r"need \d\d tiles in this config; the limit is 10"):
        program_of(chain(widening(tensor((1, 128, 128, 1)))))
