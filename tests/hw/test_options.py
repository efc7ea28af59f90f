"""Paired products, depthwise taps and packed constants, from commands that no compiler wrote."""

from dataclasses import replace

import numpy as np
import pytest

from support.commands import END, copy
from support.modelled_runs import assert_runs_as_modelled
from zeropoint.isa.commands import Buffer, Opcode, Region, ResultType, Run, WeightSource
from zeropoint.isa.config import BASE_X2, BASE_X4, SMALL
from zeropoint.isa.encoding import encode_command, encode_header
from zeropoint.isa.modes import MacMode
from zeropoint.isa.registers import ErrorCode
from zeropoint.sim.device import open_device
from zeropoint.sim.driver import Driver

SLIDING = {"mode": MacMode.LANES, "weight_source": WeightSource.BUFFER, "pool": 0}
ONLY_PAIRS = replace(SMALL, paired_products=True)
ONLY_TAPS = replace(SMALL, depthwise_taps=2)


@pytest.fixture(params=[BASE_X2, BASE_X4], ids=lambda config: config.name)
def device(request):
    with open_device(request.param, seed=1) as opened:
        yield opened


def random_tiles(program):
    for number in range(120):
        program.add_run(carries=number % 10 == 9)
    for number in range(60):
        program.add_run(**SLIDING, result_type=list(ResultType)[number % 3])


def longest_history(program):
    window = {"last_kernel_y": 3, "last_kernel_x": 3, "last_x": 4}
    program.add_run(**SLIDING, **window, history=program.config.depthwise_taps - 1)


def packed_weights(program):
    """Blocks of every width, in loads of any length, and then a sum over each loaded word."""
    config, random = program.config, program.random
    for _ in range(40):
        words = int(random.integers(1, 24))
        first = int(random.choice([0, config.weight_words - words, random.integers(100)]))
        shifts = random.integers(0, random.choice([1, 9]), (words, config.peak_macs // 8, 1))
        weights = random.integers(-128, 128, (*shifts.shape[:2], 8)) >> shifts
        program.load_packed_weights(first, weights.astype(np.int8).reshape(words, -1))
        span = {"last_span_byte": words * config.span_bytes - 1, "first_weight_word": first}
        span |= {"last_kernel_x": 0, "last_kernel_y": 0, "last_channel": config.rows - 1}
        program.add_run(mode=MacMode.DOT, paired=1, **span)


def packed_records(program):
    for _ in range(60):
        channels = int(program.random.integers(1, 200))
        one_pixel = {"last_x": 0, "last_y": 0, "last_channel": channels - 1, "pool": 0}
        program.add_run(packs_records=True, **one_pixel)


@pytest.mark.parametrize("tiles", [random_tiles, longest_history, packed_weights, packed_records])
def test_runs_with_options_give_the_right_beats_memory_and_counts(device, tiles):
    assert_runs_as_modelled(device, tiles)


@pytest.mark.parametrize("tiles", [packed_weights, packed_records])
def test_packed_constants_may_arrive_with_gaps(device, tiles):
    assert_runs_as_modelled(device, tiles, stalls=0.3)


def error_of(device, command, version=2):
    image = encode_header(device.config, version) + command + END
    return Driver(device, image, {Region.PROGRAM: len(image), Region.INPUT: 64}).run(1000).error


def packed(buffer, opcode=Opcode.LOAD):
    region = Region.INPUT if opcode == Opcode.LOAD else Region.OUTPUT
    return copy(opcode, region, 0, 32, buffer=buffer, packed=True)


PAIRED = encode_command(Run(paired=True))
HISTORY = encode_command(Run(**SLIDING, history=1, last_x=1, last_kernel_y=1))
TRANSPOSED = encode_command(Run(**SLIDING, transposed=True))


def test_options_need_an_image_of_version_2(device):
    for command in (PAIRED, HISTORY, TRANSPOSED, packed(Buffer.WEIGHTS), packed(Buffer.RECORDS)):
        assert error_of(device, command) == ErrorCode.NONE
        assert error_of(device, command, version=1) == ErrorCode.BAD_COMMAND


def test_options_that_do_not_go_together_are_refused(device):
    runs = [{"mode": MacMode.LANES, "paired": True}, {"history": 1}, {"transposed": True}]
    for other in ({"pool": 1}, {"keep_accumulators": 1}, {"weight_source": WeightSource.ONES}):
        runs.append(SLIDING | {"history": 1} | other)
    commands = [encode_command(Run(**fields)) for fields in (*runs, SLIDING | {"history": 3})]
    commands += [packed(Buffer.ACTIVATIONS), packed(Buffer.TABLES)]
    commands.append(packed(Buffer.ACTIVATIONS, Opcode.STORE))
    assert {error_of(device, command) for command in commands} == {ErrorCode.BAD_COMMAND}


@pytest.mark.long
@pytest.mark.parametrize(
    ("config", "lacking"), [(ONLY_PAIRS, HISTORY), (ONLY_TAPS, PAIRED)], ids=["pairs", "taps"]
)
def test_a_core_with_one_option_runs_it_and_refuses_the_others(config, lacking):
    with open_device(config, seed=1) as device:
        assert_runs_as_modelled(device, random_tiles)
        for command in (lacking, packed(Buffer.WEIGHTS)):
            assert error_of(device, command) == ErrorCode.BAD_COMMAND
