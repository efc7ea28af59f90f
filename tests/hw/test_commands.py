"""Commands with every field at random, against a model that shares nothing with the compiler."""

from itertools import product

import numpy as np
import pytest

from support.commands import END, any_size, copy
from support.modelled_runs import assert_runs_as_modelled
from zeropoint.isa import registers
from zeropoint.isa.commands import (
    COMMAND,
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
    aligned,
    buffer_bytes,
)
from zeropoint.isa.config import BASE_X2, BASE_X4, SMALL
from zeropoint.isa.encoding import encode_command, encode_header
from zeropoint.isa.modes import MacMode, Rounding
from zeropoint.isa.registers import COUNTERS, Activity, ErrorCode
from zeropoint.sim.device import Timing, open_device
from zeropoint.sim.driver import Driver

FREE = dict.fromkeys(("loads", "stores", "runs"), NO_WAIT)
HASTY_END = encode_command(End(), NO_WAITS)  # which must wait for everything all the same
ONE_STEP = dict.fromkeys(("last_x", "last_y", "last_kernel_x", "last_kernel_y"), 0) | {
    "weight_source": WeightSource.BUFFER
}


@pytest.fixture(params=[SMALL, BASE_X2, BASE_X4], ids=lambda config: config.name)
def device(request):
    with open_device(request.param, seed=1) as opened:
        yield opened


def every_record(config):
    return {"last_channel": config.channel_records - 1, "shared_records": 0, "pool": 0}


def random_tiles(program):
    for number in range(250):
        program.add_run(carries=number % 10 == 9)


def near_ties(program):
    for _ in range(25):
        program.add_run(**ONE_STEP, **every_record(program.config), last_span_byte=0)
    widest = {"last_x": program.config.pool_columns - 1, "last_y": 3, "last_channel": 7, "pool": 1}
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
    fields = ONE_STEP | every_record(program.config)
    for _ in range(25):
        program.add_run(**fields, last_span_byte=0, result_type=ResultType.INT16)


def around_a_float_tie(program, cases, **fields):
    """A case is a tie as a multiplier and a shift, a zero point, and the sum's half step."""
    channels, own_step = [], 1 << 7
    for tie, shift, zero_point, sum_step in cases:
        edges = own_step, sum_step, own_step + sum_step
        for edge, side, nudge in product(edges, (-1, 1), (-1, 0, 1)):
            aim = 1, tie + side * edge + nudge, shift, Rounding.FLOAT_ZERO_POINT_FIRST.value
            channels += [(*aim, zero_point)] * program.config.requant_lanes
    fields |= {"last_channel": 503, "shared_records": 0, "pool": 0, "output_signed": 1}
    fields |= {"two_cycles": program.config.has_two_cycles}
    for some in np.reshape(channels, (-1, 504, 5)):
        some = np.resize(some, (aligned(504, program.config.rows), 5))
        program.add_run(aims=some.T, **ONE_STEP, **fields, mode=MacMode.DOT, last_span_byte=0)


def float_window_edges(program):
    """Where adding the zero point in float32 just does or does not round a value onto a tie."""
    cases = []
    for before, after, odd in product(range(7), range(1, 7), range(2)):
        tie, zero_point = (1 << 31) + (1 << 30 - before), (1 << after) + odd - (1 << before)
        cases.append((tie, 31 - before, zero_point, 1 << 7 + after - before))
    around_a_float_tie(program, cases)


def float_window_edges_in_16_bits(program):
    """The zero point lifts a value over each power of two that only a wide result has."""
    cases = [
        ((1 << 32) - (3 << shift - 1), shift, zero_point, 1 << 8)
        for shift, zero_point in product(range(18, 25), (2, 3))
    ]
    # And here it brings one from beyond 2**15 back into range.
    cases += [((1 << 31) + (2 * whole + 1 << 15), 16, -100, 1 << 6) for whole in range(14)]
    around_a_float_tie(program, cases, result_type=ResultType.INT16)


def long_loops(program, lasts=(45, 150, 300, 700, 1500, 2300)):
    for loop, last in product(("channel", "y", "x", "kernel_y", "kernel_x", "span_byte"), lasts):
        fields = ONE_STEP | {"last_channel": 0, "last_span_byte": 0, f"last_{loop}": last}
        fields |= {"mode": MacMode.DOT, "shared_records": 1, "pool": 0}
        fields |= {"output_x_stride": 0, "output_y_stride": 0}
        program.add_run(**fields | ({"row_limit": 0} if loop == "channel" else {}))


def longest_loops(program):
    long_loops(program, [2**16 - 1])


def long_spans(program):
    """Every byte is inside the input, so a wrong address or count changes the sum."""
    inside = {"row_start": 0, "row_limit": 1, "column_start": 0, "column_limit": 2**16}
    for last in (4500, 5001, 7777, 9998, 12_345, 18_000, 22_223, 26_000):
        fields = ONE_STEP | inside | {"last_channel": 0, "last_span_byte": last, "pool": 0}
        program.add_run(**fields, mode=MacMode.DOT)


def far_limits(program):
    """Each high bit of a limit is alone in keeping the window inside."""
    for bit in range(3, OFFSET_BITS - 1):
        inside = {"row_start": 0, "row_limit": 1 << bit, "column_start": 0}
        fields = ONE_STEP | inside | {"column_limit": (1 << bit) + 1, "last_channel": 0, "pool": 0}
        program.add_run(**fields, mode=MacMode.DOT, last_span_byte=3)


def single_words_of_weights(program):
    """A load leaves the words beside its own as they were."""
    config = program.config
    span = {"last_span_byte": 16 * config.columns - 1, "first_weight_word": 0, "paired": 0}
    span |= {"row_start": 0, "row_limit": 1, "column_start": 0, "column_limit": 2**16}
    for word in range(16):
        program.load_weights(word * config.bus_bytes, program.random.bytes(config.bus_bytes))
        program.add_run(**ONE_STEP | span, mode=MacMode.DOT, last_channel=config.rows - 1, pool=0)


@pytest.mark.parametrize(
    "tiles",
    [
        random_tiles,
        near_ties,
        wide_results,
        near_ties_in_16_bits,
        float_window_edges,
        float_window_edges_in_16_bits,
        long_loops,
        long_spans,
        far_limits,
        single_words_of_weights,
        pytest.param(longest_loops, marks=pytest.mark.long),
    ],
)
def test_runs_give_the_right_beats_memory_and_counts(device, tiles):
    assert_runs_as_modelled(device, tiles)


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
def test_only_an_image_of_version_2_has_wide_results(device, version, fields, error):
    image = encode_header(device.config, version) + encode_command(Run(**fields)) + END
    driver = Driver(device, image, {Region.PROGRAM: len(image)})
    assert driver.run(1000).error == error
    assert driver.read(registers.VERSION) == 1


def test_each_reserved_bit_of_a_command_is_refused(device):
    reserved = COMMAND.fields["reserved"]
    for bit in range(reserved.offset, reserved.offset + reserved.width):
        command = (int.from_bytes(END, "little") | 1 << bit).to_bytes(len(END), "little")
        image = encode_header(device.config) + command
        driver = Driver(device, image, {Region.PROGRAM: len(image)})
        assert driver.run(1000).error == ErrorCode.BAD_COMMAND, bit


def test_a_store_that_waits_for_a_wide_run_has_its_last_result(device):
    assert_runs_as_modelled(device, last_lanes_are_stored_first)


def last_lanes_are_stored_first(program):
    place = {"output_address": 0, "last_channel": program.config.depthwise_lanes - 1, "pool": 0}
    program.add_run(**ONE_STEP, **place, mode=MacMode.LANES, result_type=ResultType.INT16)


def every_lane(program):
    program.add_run(mode=MacMode.LANES, last_channel=7)


def test_a_sum_that_is_cut_short_leaves_nothing_in_any_lane(device):
    endless = {"mode": MacMode.LANES, "last_channel": 7, "last_kernel_x": 2**16 - 1, "fill": 5}
    image = encode_header(device.config) + encode_command(Run(**endless)) + END
    driver = Driver(device, image, {Region.PROGRAM: len(image)})
    assert driver.run(300).error == ErrorCode.TIMEOUT
    device.await_interrupt(100)
    device.take_events()
    assert_runs_as_modelled(device, every_lane)


SPACE = 0x4000  # of each region's part of the memory


def random_copy(random, length, rows, planes):
    """Fields for one end of a copy, with strides of either sign, and the offset of each row."""
    strides = {name: int(any_size(random, 11)) for name in ("row_stride", "plane_stride")}
    plane, row = np.indices((planes, rows)).reshape(2, -1)
    offsets = plane * strides["plane_stride"] + row * strides["row_stride"]
    first = int(random.integers(-offsets.min(), SPACE - length - offsets.max()))
    return strides | {"last_row": rows - 1, "last_plane": planes - 1}, first + offsets


@pytest.mark.parametrize("stalls", [0, 0.5])
def test_copies_work_at_any_address_and_up_to_the_last_byte_of_a_region(device, stalls):
    """Bases wrap, so that offsets of any size lead to the little memory that there is.

    Meanwhile a RUN competes for the activation memory, and writes to its first 8 bytes.
    """
    config, random = device.config, np.random.default_rng([2, stalls > 0])
    driver = Driver(device, b"", dict.fromkeys(Region, 0))
    for number in range(60):
        device.set_timing(Timing(int(random.choice([2, 30, 100])), stalls))
        carry = int(random.integers(2**32)) >> (bit := int(random.integers(32))) << bit
        start = int(np.clip(carry - random.integers(4 * SPACE), 0, 2**32 - 4 * SPACE)) & -64
        device.map_memory(start, 4 * SPACE)
        length, rows, planes = (int(n) for n in random.integers(1, (300 >> number % 7, 6, 5)))
        stride = length + int(
            random.integers((config.activation_bytes - 8) // rows // planes - length)
        )
        spare = config.activation_bytes - (rows * planes - 1) * stride - length
        local = {"local_row_stride": stride, "local_address": random.integers(8, spare + 1)}
        regions = Region.INPUT, (Region.OUTPUT, Region.SCRATCH)[number % 2]
        too_small = regions[number // 5 % 2] if number % 5 == 4 else None

        rival = {"mode": MacMode.LANES, "last_x": random.integers(100)}
        rival |= {"last_channel": random.integers(8), "last_kernel_x": random.integers(4)}
        commands, places = [encode_header(device.config), encode_command(Run(**rival))], []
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


@pytest.mark.parametrize("offset", range(8))
def test_a_copy_from_inside_a_bus_word_can_start_at_the_first_byte_on_chip(device, offset):
    """The word's first byte then belongs before the memory's start."""
    commands = [copy(Opcode.LOAD, Region.INPUT, offset, 200)]
    commands.append(copy(Opcode.STORE, Region.OUTPUT, 7 - offset, 200))
    image = b"".join([encode_header(device.config), *commands, END])
    driver = Driver(device, image, dict.fromkeys(Region, len(image)))
    device.write_memory(driver.bases[Region.INPUT] + offset, bytes(range(200)))
    assert driver.run(1000).error == ErrorCode.NONE
    assert device.read_memory(driver.bases[Region.OUTPUT] + 7 - offset, 200) == bytes(range(200))


@pytest.mark.parametrize(
    ("opcode", "buffer"), [(Opcode.STORE, Buffer.ACTIVATIONS), *((Opcode.LOAD, b) for b in Buffer)]
)
def test_each_high_bit_of_a_copy_takes_it_outside_its_buffer(device, opcode, buffer):
    word = device.config.bus_bytes
    for bit in range((buffer_bytes(device.config, buffer) - 1).bit_length(), OFFSET_BITS):
        for name in ("local_address", "local_row_stride", "last_byte"):
            value = 1 << bit | (word - 1) * (name == "last_byte")
            fields = {"buffer": buffer, "last_row": 1, name: value}
            image = (
                encode_header(device.config) + copy(opcode, Region.OUTPUT, 0, word, **fields) + END
            )
            driver = Driver(device, image, {Region.PROGRAM: len(image), Region.OUTPUT: 64})
            driver.write(registers.REGION_SIZE[Region.OUTPUT], 2**31)
            assert driver.run(1000).error == ErrorCode.OUT_OF_RANGE, fields


@pytest.mark.parametrize("buffer", Buffer)
def test_a_load_may_reach_the_end_of_its_buffer_and_no_further(device, buffer):
    errors, word = [], device.config.bus_bytes
    for length in (word, 2 * word):
        place = {"buffer": buffer, "local_address": buffer_bytes(device.config, buffer) - word}
        load = copy(Opcode.LOAD, Region.INPUT, 0, length, **place)
        image = encode_header(device.config) + load + END
        errors.append(Driver(device, image, dict.fromkeys(Region, len(image))).run(1000).error)
    assert errors == [ErrorCode.NONE, ErrorCode.OUT_OF_RANGE]


@pytest.mark.parametrize("kind", ["loads", "stores", "runs"])
@pytest.mark.parametrize(("count", "first_free"), [(3, 3), (6, 4)])
def test_a_command_waits_until_few_enough_of_a_kind_are_unfinished(device, kind, count, first_free):
    """Some slow commands, and then a slow one of another kind that waits for them."""
    device.set_timing(Timing(150))
    slow = {
        "loads": lambda waits: copy(Opcode.LOAD, Region.INPUT, 0, 64, waits),
        "stores": lambda waits: copy(Opcode.STORE, Region.OUTPUT, 0, 64, waits),
        "runs": lambda waits: encode_command(Run(last_kernel_x=200), Waits(**waits)),
    }
    cycles = []
    for allowed in (0, 1, 2, 4, 8, NO_WAIT):
        waiting = slow["stores" if kind == "runs" else "runs"](FREE | {kind: allowed})
        image = encode_header(device.config) + count * slow[kind](FREE) + waiting + HASTY_END
        driver = Driver(device, image, dict.fromkeys(Region, len(image)))
        outcome = driver.run(5000)
        assert outcome.error == ErrorCode.NONE
        cycles.append(outcome.cycles)
    assert cycles == sorted(cycles, reverse=True)
    assert cycles[0] > cycles[1]
    assert cycles[first_free] == cycles[-1]
    for end in (END, HASTY_END):
        image = encode_header(device.config) + slow[kind](FREE) + end
        cycles.append(Driver(device, image, dict.fromkeys(Region, 192)).run(5000).cycles)
    assert cycles[-1] == cycles[-2]


def counts_of(device, *commands, cycle_limit=50_000):
    image = b"".join([encode_header(device.config), *commands, END])
    driver = Driver(device, image, dict.fromkeys(Region, 4096) | {Region.PROGRAM: len(image)})
    assert driver.run(cycle_limit).error == ErrorCode.NONE
    return {name: driver.read(counter) for name, counter in COUNTERS.items()}


@pytest.mark.parametrize("buffer", Buffer)
def test_the_wait_for_a_load_is_counted_by_its_buffer(device, buffer):
    counts = counts_of(device, copy(Opcode.LOAD, Region.INPUT, 0, 2048, buffer=buffer))
    own, other = counts[Activity.WEIGHTS], counts[Activity.ACTIVATIONS]
    if buffer == Buffer.ACTIVATIONS:
        own, other = other, own
    assert own >= 2048 // device.config.bus_bytes > 4 * other


def test_the_wait_for_a_command_is_not_blamed_on_a_store_beside_it(device):
    device.set_timing(Timing(1000))
    store, run = copy(Opcode.STORE, Region.OUTPUT, 0, 4096), encode_command(Run(), NO_WAITS)
    alone = counts_of(device, *[run] * 12)[Activity.COMMANDS]
    for before in range(12):  # once, it is the last command that the first fetch brings
        beside = counts_of(device, *[run] * before, store, *[run] * (11 - before))
        assert beside[Activity.COMMANDS] > 0.9 * alone > 1000


@pytest.mark.long
def test_the_counters_of_beats_pass_half_a_million(device):
    device.set_timing(Timing(8))
    words = 4096 // device.config.bus_bytes
    rows = 2**19 // words + 3
    ends = (Opcode.LOAD, Region.INPUT), (Opcode.STORE, Region.OUTPUT)
    copies = [copy(*end, 0, 4096, FREE, last_row=rows - 1) for end in ends]
    counts = counts_of(device, *copies, cycle_limit=2_000_000)
    assert counts["write_beats"] == rows * words
    assert counts["read_beats"] == rows * words + 4 * 64 // device.config.bus_bytes


def test_only_the_registers_own_addresses_answer(device):
    access = {register.offset: register.access for register in registers.REGISTERS}
    for offset in range(0, 1 << registers.ADDRESS_BITS, 4):
        read, written = device.read_register(offset), device.write_register(offset, 0)
        assert (read.response == 0) == ("r" in access.get(offset, "")), hex(offset)
        assert (written.response == 0) == ("w" in access.get(offset, "")), hex(offset)
        assert read.response == 0 or read.value == 0


def test_each_register_keeps_each_of_its_bits_until_a_reset(device):
    random = np.random.default_rng(3)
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
