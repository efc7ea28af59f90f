"""Overlapped runs, the side port, the residual add and channel tables, from random commands."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.commands import END, copy
from support.modelled_runs import assert_runs_as_modelled
from zeropoint.isa.commands import (
    NO_WAIT,
    NO_WAITS,
    Opcode,
    Region,
    ResultType,
    Run,
    WeightSource,
)
from zeropoint.isa.config import BASE_X4, SMALL
from zeropoint.isa.encoding import encode_command, encode_header
from zeropoint.isa.modes import MacMode
from zeropoint.isa.registers import COUNTERS, Activity, ErrorCode
from zeropoint.sim.device import open_device
from zeropoint.sim.driver import Driver

ONE_BEAT = {"last_kernel_x": 0, "last_kernel_y": 0, "last_span_byte": 0, "pool": 0}
ONE_BEAT |= {"weight_source": WeightSource.BUFFER, "history": 0}
WIDER = replace(SMALL, bus_bits=64)
ALONE = {
    "bus": replace(SMALL, depthwise_lanes=16, bus_bits=128),
    "dsps": replace(SMALL, requant_dsps=2),
    "overlap": replace(SMALL, overlapped_runs=True),
    "side": replace(SMALL, side_port=True),
    "add": replace(WIDER, side_port=True, residual_add=True),
    "tables": replace(SMALL, channel_tables=16),
}


@pytest.fixture(params=[BASE_X4], ids=lambda config: config.name)
def device(request):
    with open_device(request.param, seed=1) as opened:
        yield opened


def tiles_back_to_back(program):
    """Any mode and type of result follows any other, and many tiles have only one step."""
    random = program.random
    for _ in range(50):
        with program.back_to_back():
            for _ in range(8):
                fields = ONE_BEAT | {"last_x": 0, "last_y": 0} if random.random() < 0.4 else {}
                if random.random() < 0.2:
                    fields |= {"result_type": list(ResultType)[random.integers(1, 3)], "pool": 0}
                program.add_run(carries=random.random() < 0.1, **fields)


def residuals_against_busy_banks(program):
    """Results come as fast as they can, while the array reads all banks, or the same few."""
    config, random = program.config, program.random
    for _ in range(12 * config.residual_add):
        with program.back_to_back():
            for mode in random.choice([MacMode.DOT, MacMode.LANES], 4):
                fields = ONE_BEAT | {"last_x": 30, "last_y": 1, "adds": 1, "two_cycles": 0}
                fields |= {"last_kernel_y": random.choice([0, 0, 1, 4]), "mode": mode}
                fields |= {"last_channel": random.integers(2 * config.depthwise_lanes)}
                fields |= {"x_stride": random.choice([0, 8, 16]), "kernel_y_stride": 0}
                program.add_run(**fields, output_x_stride=random.choice([0, 16, 32, 37]))


def residuals_with_free_banks(program):
    """One word in every cycle, each as early as it can be."""
    fields = ONE_BEAT | {"last_x": 60, "last_y": 0, "last_channel": 0, "adds": 1, "two_cycles": 0}
    fields |= {"mode": MacMode.LANES, "input_address": 0, "row_start": 0, "column_start": 0}
    fields |= {"x_stride": 0, "output_address": 4104, "output_x_stride": 32, "transposed": 0}
    for _ in range(4):
        program.add_run(**fields, residual_distance=8192)


@pytest.mark.parametrize(
    "tiles", [tiles_back_to_back, residuals_against_busy_banks, residuals_with_free_banks]
)
def test_overlapped_tiles_give_the_right_beats_memory_and_counts(device, tiles):
    assert_runs_as_modelled(device, tiles)


@pytest.mark.long
@pytest.mark.parametrize("name", ALONE)
def test_each_option_works_alone(name):
    with open_device(ALONE[name], seed=1) as device:
        assert_runs_as_modelled(device, tiles_back_to_back)
        if device.config.residual_add:
            assert_runs_as_modelled(device, residuals_against_busy_banks)


@pytest.mark.long
@pytest.mark.parametrize("name", ALONE)
def test_each_option_alone_passes_the_regression(cli, name):
    settings = ALONE[name].sizes().items()
    Path("alone.toml").write_text("".join(f"{key} = {str(own).lower()}\n" for key, own in settings))
    kinds = [f"--kind={own}" for own in ("fusion", "network", "copies", "wide", "corrupt")]
    assert cli("regress", "--config", "alone.toml", "--seeds", 120, *kinds).status == 0


def started(device, *commands, version=2):
    image = encode_header(device.config, version) + b"".join(commands) + END
    sizes = {Region.PROGRAM: len(image), Region.INPUT: 8192, Region.OUTPUT: 8192}
    return Driver(device, image, sizes)


def test_tiles_follow_each_other_with_no_drain(device):
    tile = encode_command(Run(last_x=99), NO_WAITS)
    few, many = (started(device, *[tile] * n).run(10_000).cycles for n in (2, 12))
    assert 100 < (many - few) / 10 <= 110


@pytest.mark.parametrize("offset", [0, 5, 16])
@pytest.mark.parametrize("adds", [False, True])
def test_a_store_goes_on_beside_a_read_of_the_same_bytes(device, offset, adds):
    content = np.random.default_rng(offset).bytes(8192)
    reading = {"last_y": 3, "last_x": 255, "last_span_byte": 31, "paired": True, "x_stride": 32}
    reading |= {"row_limit": 1, "column_limit": 8192, "output_address": 16384, "adds": adds}
    length, free = 8192 - offset, dict.fromkeys(("loads", "stores", "runs"), NO_WAIT)
    load, run = copy(Opcode.LOAD, Region.INPUT, 0, 8192), encode_command(Run(**reading))
    store = copy(Opcode.STORE, Region.OUTPUT, 0, length, free, local_address=offset)
    alone = started(device, load, run).run(10_000).cycles
    driver = started(device, load, run, store)
    device.write_memory(driver.bases[Region.INPUT], content)
    outcome = driver.run(10_000)
    assert device.read_memory(driver.bases[Region.OUTPUT], length) == content[offset:]
    assert driver.read(COUNTERS[Activity.WORKING]) == 2048
    assert outcome.cycles <= alone + (600 if adds else 0)


def test_fields_that_do_not_go_together_are_refused(device):
    def error_of(version=2, **fields):
        return started(device, encode_command(Run(**fields)), version=version).run(1000).error

    for name in ("two_cycles", "adds", "maps"):
        assert error_of(**{name: True}) == ErrorCode.NONE
        assert error_of(1, **{name: True}) == ErrorCode.BAD_COMMAND
    for other in ({"mode": MacMode.LOOKUP}, {"pool": True}, {"result_type": ResultType.INT16}):
        assert error_of(adds=True, **other) == ErrorCode.BAD_COMMAND
    assert error_of(maps=True, result_type=ResultType.INT32) == ErrorCode.BAD_COMMAND
