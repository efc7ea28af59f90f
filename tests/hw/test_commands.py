"""Commands with every field at random, against a model that shares nothing with the compiler."""

from itertools import product

import numpy as np
import pytest

from support.commands import END, any_size, copy
from support.modelled_runs import assert_runs_as_modelled
from zeropoint.isa import registers
from zeropoint.isa.commands import (
    NO_WAIT,
    NO_WAITS,
    OFFSET_BITS,
    Buffer,
    End,
    Opcode,
    Region,
    ResultType,
    Run,
    Waits,
    WeightSource,
    buffer_bytes,
)
from zeropoint.isa.config import SMALL
from zeropoint.isa.encoding import encode_command, encode_header
from zeropoint.isa.modes import MacMode, Rounding
from zeropoint.isa.registers import ErrorCode
from zeropoint.sim.device import Timing
from zeropoint.sim.driver import Driver

FREE = dict.fromkeys(("loads", "stores", "runs"), NO_WAIT)
HASTY_END = encode_command(End(), NO_WAITS)  # which must wait for everything all the same
ONE_STEP = dict.fromkeys(("last_x", "last_y", "last_kernel_x", "last_kernel_y"), 0) | {
    "weight_source": WeightSource.BUFFER
}


def random_tiles(program):
    for number in range(250):
        program.add_run(carries=number % 10 == 9)


def near_ties(program):
    for _ in range(25):
        every_record = {"last_channel": SMALL.channel_records - 1, "shared_records": 0, "pool": 0}
        program.add_run(**ONE_STEP, **every_record, last_span_byte=0)
    widest = {"last_x": SMALL.pool_columns - 1, "last_y": 3, "last_channel": 7, "pool": 1}
    widest |= {"input_address": 0, "row_start": 0, "column_start": 0, "x_stride": 8}
    widest |= {"y_stride": 2048, "row_limit": 8192, "column_limit": 2048, "output_x_stride": 8}
    widest |= {"output_address": 8192, "output_y_stride": 1024, "mode": MacMode.LANES}
    for _ in range(2):
        program.add_run(**ONE_STEP | widest)


def wide_results(program):
    """Every type follows every other, so that one cannot leave anything behind for the next."""
    for number, kinds in enumerate(6 * list(product(ResultType, repeat=2))):
        for kind in kinds:
            program.add_run(carries=number % 10 == 9, result_type=kind, pool=0)


def near_ties_in_16_bits(program):
    every_record = {"last_channel": SMALL.channel_records - 1, "shared_records": 0, "pool": 0}
    for _ in range(25):
        program.add_run(**ONE_STEP, **every_record, last_span_byte=0, result_type=ResultType.INT16)


def float_window_edges(program):
    """Where adding the zero point in float32 just does or does not round a value onto a tie."""
    channels = []
    for before, after, odd in product(range(7), range(1, 7), range(2)):
        shift, own_step, sum_step = 31 - before, 1 << 7, 1 << 7 + after - before
        tie, zero_point = (1 << 31) + (1 << shift - 1), (1 << after) + odd - (1 << before)
        edges = own_step, sum_step, own_step + sum_step
        for edge, side, nudge in product(edges, (-1, 1), (-1, 0, 1)):
            aim = 1, tie + side * edge + nudge, shift, Rounding.FLOAT_ZERO_POINT_FIRST.value
            channels += [(*aim, zero_point)] * SMALL.requant_lanes
    for some in np.reshape(channels, (6, -1, 5)):
        fields = {"last_channel": len(some) - 1, "shared_records": 0, "pool": 0, "output_signed": 1}
        program.add_run(aims=some.T, **ONE_STEP, **fields, last_span_byte=0)


def long_loops(program, lasts=(45, 150, 300, 700, 1500, 2300)):
    for loop, last in product(("channel", "y", "x", "kernel_y", "kernel_x", "span_byte"), lasts):
        fields = ONE_STEP | {"last_channel": 0, "last_span_byte": 0, f"last_{loop}": last}
        fields |= {"mode": MacMode.DOT, "shared_records": 1, "pool": 0}
        fields |= {"output_x_stride": 0, "output_y_stride": 0}
        program.add_run(**fields | ({"row_limit": 0} if loop == "channel" else {}))


def longest_loops(program):
    long_loops(program, [2**16 - 1])


@pytest.mark.parametrize(
    "tiles",
    [
        random_tiles,
        near_ties,
        wide_results,
        near_ties_in_16_bits,
        float_window_edges,
        long_loops,
        pytest.param(longest_loops, marks=pytest.mark.long),
    ],
)
def test_runs_give_the_right_beats_memory_and_counts(small_device, tiles):
    assert_runs_as_modelled(small_device, tiles)


@pytest.mark.parametrize(
    ("version", "fields", "error"),
    [
        (1, {"result_type": ResultType.INT16}, ErrorCode.BAD_COMMAND),
        (1, {"result_type": ResultType.INT32}, ErrorCode.BAD_COMMAND),
        (2, {}, ErrorCode.NONE),
        (2, {"result_type": ResultType.INT16}, ErrorCode.NONE),
        (2, {"result_type": ResultType.INT32, "pool": 1}, ErrorCode.BAD_COMMAND),
        (2, {"result_type": 3}, ErrorCode.BAD_COMMAND),
        *((version, {}, ErrorCode.WRONG_VERSION) for version in (0, 3, 6, 2**31 + 2)),
    ],
)
def test_only_an_image_of_version_2_has_wide_results(small_device, version, fields, error):
    image = encode_header(SMALL, version) + encode_command(Run(**fields)) + END
    driver = Driver(small_device, image, {Region.PROGRAM: len(image)})
    assert driver.run(1000).error == error
    assert driver.read(registers.VERSION) == 1


def test_a_store_that_waits_for_a_wide_run_has_its_last_result(small_device):
    assert_runs_as_modelled(small_device, last_lanes_are_stored_first)


def last_lanes_are_stored_first(program):
    place = {"output_address": 0, "last_channel": SMALL.depthwise_lanes - 1, "pool": 0}
    program.add_run(**ONE_STEP, **place, mode=MacMode.LANES, result_type=ResultType.INT16)


def every_lane(program):
    program.add_run(mode=MacMode.LANES, last_channel=7)


def test_a_sum_that_is_cut_short_leaves_nothing_in_any_lane(small_device):
    endless = {"mode": MacMode.LANES, "last_channel": 7, "last_kernel_x": 2**16 - 1, "fill": 5}
    image = encode_header(SMALL) + encode_command(Run(**endless)) + END
    driver = Driver(small_device, image, {Region.PROGRAM: len(image)})
    assert driver.run(300).error == ErrorCode.TIMEOUT
    small_device.await_interrupt(100)
    small_device.take_events()
    assert_runs_as_modelled(small_device, every_lane)


SPACE = 0x4000  # of each region's part of the memory


def random_copy(random, length, rows, planes):
    """Fields for one end of a copy, with strides of either sign, and the offset of each row."""
    strides = {name: int(any_size(random, 11)) for name in ("row_stride", "plane_stride")}
    plane, row = np.indices((planes, rows)).reshape(2, -1)
    offsets = plane * strides["plane_stride"] + row * strides["row_stride"]
    first = int(random.integers(-offsets.min(), SPACE - length - offsets.max()))
    return strides | {"last_row": rows - 1, "last_plane": planes - 1}, first + offsets


@pytest.mark.parametrize("stalls", [0, 0.5])
def test_copies_work_at_any_address_and_up_to_the_last_byte_of_a_region(small_device, stalls):
    """Bases wrap, so that offsets of any size lead to the little memory that there is.

    Meanwhile a RUN competes for the activation memory, and writes to its first 8 bytes.
    """
    device, random = small_device, np.random.default_rng([2, stalls > 0])
    driver = Driver(device, b"", dict.fromkeys(Region, 0))
    for number in range(60):
        device.set_timing(Timing(int(random.choice([2, 30, 100])), stalls))
        carry = int(random.integers(2**32)) >> (bit := int(random.integers(32))) << bit
        start = int(np.clip(carry - random.integers(4 * SPACE), 0, 2**32 - 4 * SPACE)) & -64
        device.map_memory(start, 4 * SPACE)
        length, rows, planes = (int(n) for n in random.integers(1, (300 >> number % 7, 6, 5)))
        stride = length + int(
            random.integers((SMALL.activation_bytes - 8) // rows // planes - length)
        )
        spare = SMALL.activation_bytes - (rows * planes - 1) * stride - length
        local = {"local_row_stride": stride, "local_address": random.integers(8, spare + 1)}
        regions = Region.INPUT, (Region.OUTPUT, Region.SCRATCH)[number % 2]
        too_small = regions[number // 5 % 2] if number % 5 == 4 else None

        rival = {"mode": MacMode.LANES, "last_x": random.integers(100)}
        rival |= {"last_channel": random.integers(8), "last_kernel_x": random.integers(4)}
        commands, places = [encode_header(SMALL), encode_command(Run(**rival))], []
        for opcode, region in zip((Opcode.LOAD, Opcode.STORE), regions, strict=True):
            fields, offsets = random_copy(random, length, rows, planes)
            skipped = int(random.integers(2**32 - SPACE) >> random.choice([0, 0, 8, 16]))
            fields |= local | {"waits": {"runs": NO_WAIT}}
            commands.append(copy(opcode, region, skipped + offsets[0], length, **fields))
            places.append(region.value * SPACE + offsets)
            base, size = start + region.value * SPACE - skipped, skipped + offsets.max() + length
            driver.write(registers.REGION_BASE[region], base % 2**32)
            driver.write(registers.REGION_SIZE[region], size - (region == too_small))
        program = start + 64 * int(random.integers(200))
        device.write_memory(program, b"".join([*commands, HASTY_END]))
        driver.write(registers.REGION_BASE[Region.PROGRAM], program)
        driver.write(registers.REGION_SIZE[Region.PROGRAM], 320 << int(random.integers(23)))

        expected = bytearray(device.read_memory(start, 4 * SPACE))
        for source, target in zip(*places, strict=True):
            expected[target : target + length] = expected[source : source + length]
        error = driver.run(20_000).error
        assert error == (ErrorCode.OUT_OF_RANGE if too_small else ErrorCode.NONE), number
        assert too_small or device.read_memory(start, 4 * SPACE) == expected, number


@pytest.mark.parametrize(
    ("opcode", "buffer"), [(Opcode.STORE, Buffer.ACTIVATIONS), *((Opcode.LOAD, b) for b in Buffer)]
)
def test_each_high_bit_of_a_copy_takes_it_outside_its_buffer(small_device, opcode, buffer):
    for bit in range(buffer_bytes(SMALL, buffer).bit_length() - 1, OFFSET_BITS):
        for name in ("local_address", "local_row_stride", "last_byte"):
            fields = {"buffer": buffer, "last_row": 1, name: 1 << bit | 3 * (name == "last_byte")}
            image = encode_header(SMALL) + copy(opcode, Region.OUTPUT, 0, 4, **fields) + END
            driver = Driver(small_device, image, {Region.PROGRAM: len(image), Region.OUTPUT: 64})
            driver.write(registers.REGION_SIZE[Region.OUTPUT], 2**31)
            assert driver.run(1000).error == ErrorCode.OUT_OF_RANGE, fields


@pytest.mark.parametrize("kind", ["loads", "stores", "runs"])
def test_a_command_waits_until_few_enough_of_a_kind_are_unfinished(small_device, kind):
    """Three slow commands, and then a slow one of another kind that waits for them."""
    small_device.set_timing(Timing(150))
    slow = {
        "loads": lambda waits: copy(Opcode.LOAD, Region.INPUT, 0, 64, waits),
        "stores": lambda waits: copy(Opcode.STORE, Region.OUTPUT, 0, 64, waits),
        "runs": lambda waits: encode_command(Run(last_kernel_x=200), Waits(**waits)),
    }
    cycles = []
    for allowed in (0, 1, 2, 4, 8, NO_WAIT):
        waiting = slow["stores" if kind == "runs" else "runs"](FREE | {kind: allowed})
        image = encode_header(SMALL) + 3 * slow[kind](FREE) + waiting + HASTY_END
        driver = Driver(small_device, image, dict.fromkeys(Region, len(image)))
        outcome = driver.run(5000)
        assert outcome.error == ErrorCode.NONE
        cycles.append(outcome.cycles)
    assert cycles == sorted(cycles, reverse=True)
    assert cycles[0] > cycles[1]
    assert cycles[3] == cycles[-1]
    for end in (END, HASTY_END):
        image = encode_header(SMALL) + slow[kind](FREE) + end
        cycles.append(Driver(small_device, image, dict.fromkeys(Region, 192)).run(5000).cycles)
    assert cycles[-1] == cycles[-2]


def test_only_the_registers_own_addresses_answer(small_device):
    access = {register.offset: register.access for register in registers.REGISTERS}
    for offset in range(0, 1 << registers.ADDRESS_BITS, 4):
        read, written = small_device.read_register(offset), small_device.write_register(offset, 0)
        assert (read.response == 0) == ("r" in access.get(offset, "")), hex(offset)
        assert (written.response == 0) == ("w" in access.get(offset, "")), hex(offset)
        assert read.response == 0 or read.value == 0


def test_each_register_keeps_each_of_its_bits_until_a_reset(small_device):
    device, random = small_device, np.random.default_rng(3)
    device.set_timing(Timing(stalls=0.4))
    writable = [register for register in registers.REGISTERS if register.access == "rw"]
    for _ in range(12):
        values = random.integers(2**32, size=len(writable)).tolist()
        for register, value in zip(writable, values, strict=True):
            device.write_register(register.offset, value)
        for index, register in enumerate(writable):
            byte, value = int(random.integers(4)), int(random.integers(256))
            device.write_register_byte(register.offset + byte, value)
            values[index] = values[index] & ~(0xFF << 8 * byte) | value << 8 * byte
        assert [device.read_register(register.offset).value for register in writable] == values
        device.reset()
        for register in writable:
            assert device.read_register(register.offset).value == register.reset
