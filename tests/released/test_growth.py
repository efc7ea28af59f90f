"""A new enum member, config field, fusion or importer changes nothing that was stored."""

from dataclasses import asdict, dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from zeropoint import api
from zeropoint.formats import load
from zeropoint.isa import commands, registers
from zeropoint.isa.bit_layout import BitLayout, Code, FieldOverflowError
from zeropoint.isa.config import CONFIGS, Config
from zeropoint.model.passes import fusion, partition
from zeropoint.program import description

STORED = Path(__file__).parent / "0.1.0"
X, Y = (np.load(STORED / name) for name in ("input.npy", "expected.npy"))
FINGERPRINTS = {"small": 0x8C34ED76, "base": 0xAA3B25C7, "large": 0xCA8E28AA}
LAYOUTS = (commands.COPY, commands.RUN, commands.RECORD, registers.STATUS_FIELDS)
CODED = {
    name: layout
    for layout in LAYOUTS
    for name, field in layout.fields.items()
    if isinstance(field.kind, Code)
}


@dataclass(frozen=True)
class GrownConfig(Config):
    spare_lanes: int = 1


@pytest.mark.parametrize("name", CODED)
def test_a_new_enum_member_moves_no_field_or_else_is_refused(name):
    layout = CODED[name]
    enum, width = layout.fields[name].kind
    value = max(member.value for member in enum) + 1
    grown = Enum(enum.__name__, {member.name: member.value for member in enum} | {"NEW": value})
    kinds = {key: field.kind for key, field in layout.fields.items()} | {name: Code(grown, width)}
    if value >> width:
        with pytest.raises(FieldOverflowError, match=name):
            BitLayout(kinds)
    else:
        places = [field[:2] for field in BitLayout(kinds).fields.values()]
        assert places == [field[:2] for field in layout.fields.values()]


def test_the_released_fields_lie_where_they_did():
    ends = (
        (commands.COPY, "buffer"),
        (commands.RUN, "pool_pad_below"),
        (commands.RECORD, "rounding"),
    )
    assert [layout.fields[name][:2] for layout, name in ends] == [(196, 2), (435, 1), (102, 3)]
    assert commands.COMMAND.fields["body"].offset == 32


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_new_config_field_changes_a_fingerprint_only_where_it_is_used(name):
    grown = GrownConfig(**asdict(CONFIGS[name]))
    assert CONFIGS[name].fingerprint == grown.fingerprint == FINGERPRINTS[name]
    assert replace(grown, spare_lanes=2).fingerprint != FINGERPRINTS[name]


@pytest.fixture(params=[1, 2])
def stored(request, tmp_path):
    if request.param == 1:
        return STORED / "base.zpx"
    api.save_program(api.compile_model(api.load_model(STORED / "model.tflite")), tmp_path / "p.zpx")
    return tmp_path / "p.zpx"


def assert_means_the_same(path):
    result = api.simulate(api.load_program(path), X)
    assert result.ok
    assert [layer.fused for layer in result.layers] == [["RELU", "MAX_POOL_2D"], [], []]
    assert result.host_ops == ["SOFTMAX"]
    np.testing.assert_array_equal(result.outputs[0], Y)


def test_a_stored_program_opens_with_a_new_config_field(stored, monkeypatch):
    monkeypatch.setitem(description.KINDS, "config", GrownConfig)
    monkeypatch.setattr("zeropoint.api.migration.version_1.Config", GrownConfig)
    assert api.load_program(stored).config.spare_lanes == 1
    assert_means_the_same(stored)


def test_a_stored_program_keeps_its_layers_under_another_fusion_and_partition(stored, monkeypatch):
    monkeypatch.setattr(fusion, "_extend", lambda layer, operator: layer)  # swallows everything
    monkeypatch.setattr(partition, "_needs_host", lambda operator: False)
    graph = api.load_model(STORED / "model.tflite").graph
    assert (len(graph.layers) != 3, graph.host_op_types) == (True, [])
    assert_means_the_same(stored)


def test_a_program_of_version_2_needs_no_importer(tmp_path, monkeypatch):
    api.save_program(api.load_program(STORED / "base.zpx"), tmp_path / "p.zpx")
    monkeypatch.setattr(load, "import_file", lambda *_: pytest.fail("it imported the model"))
    monkeypatch.setattr("zeropoint.api.migration.version_1.import_file", load.import_file)
    assert_means_the_same(tmp_path / "p.zpx")
