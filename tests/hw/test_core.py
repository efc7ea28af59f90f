"""The core through its ports, in both harnesses: registers, copies, errors and recovery."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from support.commands import END, copy
from support.graphs import chain, constant, conv, dense, pool, program_of, random_codes, tensor
from zeropoint.isa import registers
from zeropoint.isa.commands import COMMAND_BYTES, Buffer, Opcode, Region, Run, WeightSource
from zeropoint.isa.config import BASE, CONFIGS, LARGE
from zeropoint.isa.encoding import encode_command, encode_header
from zeropoint.isa.registers import ErrorCode
from zeropoint.model import operators as ops
from zeropoint.sim.device import HARNESSES, Timing, open_device
from zeropoint.sim.driver import ABORT, START, Driver
from zeropoint.sim.simulate import simulate

OKAY, SLVERR = 0, 2
SIZE = 8192


@pytest.fixture(params=[*HARNESSES, "small", "base-x2", "base-x4"])
def device(request):
    name = request.param
    config, harness = (BASE, name) if name in HARNESSES else (CONFIGS[name], "native")
    with open_device(config, harness, seed=1) as opened:
        yield opened


@cache
def small_program(config):
    first = conv(
        tensor((1, 7, 6, 3), 0.1, -7),
        constant(random_codes((10, 3, 3, 3)), 0.01),
        0.4,
        -20,
        same=True,
        activation=ops.RELU,
    )
    second = pool(first.output)
    return program_of(
        chain(first, second, dense(second.output, constant(random_codes((5, 90)), 0.01), 4.0)),
        config=config,
    )


def assert_runs_correctly(device, timing=None, seed=0):
    inputs = [[random_codes((1, 7, 6, 3), seed=seed)]]
    result = simulate(small_program(device.config), inputs, device, timing or Timing())
    assert result.first_mismatch is None
    return result


def driver_for(device, commands):
    """`commands` follow the header, unless they are a function that makes an image from it."""
    header = encode_header(device.config)
    image = commands(header) if callable(commands) else header + commands
    return Driver(device, image, dict.fromkeys(Region, SIZE) | {Region.PROGRAM: len(image)})


def test_it_identifies_itself(device):
    read = [
        device.read_register(r.offset).value
        for r in (registers.ID, registers.VERSION, registers.CONFIG)
    ]
    assert read == [0x544E505A, 1, device.config.fingerprint]


def test_an_access_that_no_register_allows_is_an_error(device):
    assert device.read_register(0x800).response == SLVERR
    assert device.write_register(registers.ID.offset, 0).response == SLVERR
    assert device.write_register(registers.CYCLE_LIMIT.offset, 0x12345678).response == OKAY
    assert device.read_register(registers.CYCLE_LIMIT.offset)[1:3] == (0x12345678, OKAY)


@pytest.mark.parametrize("stalls", [0, 0.3, 0.8])
def test_a_network_is_right_under_stalls_and_the_counter_agrees_with_the_harness(device, stalls):
    result = assert_runs_correctly(device, Timing(stalls=stalls))
    assert device.read_register(registers.CYCLES.offset).value == result.cycles[0]


@pytest.mark.parametrize("latency", [2, 8, 32, 100])
def test_both_harnesses_count_the_same_cycles(latency):
    results = []
    for harness in HARNESSES:
        with open_device(BASE, harness) as device:
            results.append(assert_runs_correctly(device, Timing(latency)))
    native, cocotb = (
        (result.cycles, [layer.cycles for layer in result.layers]) for result in results
    )
    assert native == cocotb


@pytest.mark.parametrize("stalls", [0, 0.4])
def test_strided_copies_at_any_alignment_move_their_bytes_and_no_others(device, stalls):
    """Both memories refuse a burst that crosses 4 KiB, which the regions here straddle."""
    random = np.random.default_rng(8)
    device.set_timing(Timing(8, stalls))
    commands, moves = [], []
    for _ in range(25):
        length = int(random.choice([1, 2, 7, 9, 64, 129, 300]))
        rows, planes = (int(n) for n in random.integers(1, 4, 2))
        shape = {"last_row": rows - 1, "last_plane": planes - 1, "local_row_stride": length}
        shape["local_address"] = int(random.integers(device.config.activation_bytes - 2700))
        ends = []
        for opcode, region in ((Opcode.LOAD, Region.INPUT), (Opcode.STORE, Region.OUTPUT)):
            start, row = int(random.integers(0, 4500)), length + int(random.integers(0, 20))
            commands.append(
                copy(
                    opcode, region, start, length, row_stride=row, plane_stride=3 * row + 5, **shape
                )
            )
            ends.append(
                [start + p * (3 * row + 5) + r * row for p in range(planes) for r in range(rows)]
            )
        moves += [(source, target, length) for source, target in zip(*ends, strict=True)]
    driver = driver_for(device, b"".join([*commands, END]))
    expected = bytearray(device.read_memory(driver.mapped.start, len(driver.mapped)))
    inputs, outputs = (
        driver.bases[region] - driver.mapped.start for region in (Region.INPUT, Region.OUTPUT)
    )
    for source, target, length in moves:
        expected[outputs + target : outputs + target + length] = expected[inputs + source :][
            :length
        ]
    assert driver.run(100_000).error == ErrorCode.NONE
    assert device.read_memory(driver.mapped.start, len(driver.mapped)) == expected


ENDLESS = encode_command(Run(last_x=65535, last_y=65535, last_kernel_x=65535))
BAD_IMAGES = {
    "no header": (lambda _: END * 2, ErrorCode.BAD_IMAGE),
    "another version": (lambda own: own[:4] + b"\x09" + own[5:] + END, ErrorCode.WRONG_VERSION),
    "another config": (lambda _: encode_header(LARGE) + END, ErrorCode.WRONG_CONFIG),
    "empty": (lambda _: b"", ErrorCode.NO_END),
    "no END": (copy(Opcode.LOAD, Region.INPUT, 0, 8), ErrorCode.NO_END),
    "zeros": (bytes(COMMAND_BYTES), ErrorCode.BAD_COMMAND),
    "ones": (b"\xff" * COMMAND_BYTES, ErrorCode.BAD_COMMAND),
    "dot without weights": (
        encode_command(Run(weight_source=WeightSource.ONES)) + END,
        ErrorCode.BAD_COMMAND,
    ),
    "store to the input": (
        copy(Opcode.STORE, Region.INPUT, 0, 8) + END,
        ErrorCode.BAD_COMMAND,
    ),
    "store of weights": (
        copy(Opcode.STORE, Region.OUTPUT, 0, 8, buffer=Buffer.WEIGHTS) + END,
        ErrorCode.BAD_COMMAND,
    ),
    "load past its region": (
        copy(Opcode.LOAD, Region.INPUT, SIZE - 7, 8) + END,
        ErrorCode.OUT_OF_RANGE,
    ),
    "store past its region": (
        copy(Opcode.STORE, Region.SCRATCH, SIZE - 7, 8) + END,
        ErrorCode.OUT_OF_RANGE,
    ),
    "store that wraps": (
        copy(Opcode.STORE, Region.OUTPUT, 2**32 - 4, 8) + END,
        ErrorCode.OUT_OF_RANGE,
    ),
    "load past its buffer": (
        copy(
            Opcode.LOAD,
            Region.INPUT,
            0,
            16,
            buffer=Buffer.ACTIVATIONS,
            local_address=BASE.activation_bytes - 8,
        )
        + END,
        ErrorCode.OUT_OF_RANGE,
    ),
    "unaligned weights": (
        copy(Opcode.LOAD, Region.INPUT, 1, 8, buffer=Buffer.WEIGHTS) + END,
        ErrorCode.MISALIGNED,
    ),
    "endless": (ENDLESS + END, ErrorCode.TIMEOUT),
}


@pytest.mark.parametrize(("image", "error"), BAD_IMAGES.values(), ids=BAD_IMAGES)
def test_a_bad_image_stops_with_its_code_writes_nothing_and_leaves_no_state(device, image, error):
    driver = driver_for(device, image)
    before = device.read_memory(driver.mapped.start, len(driver.mapped))
    assert driver.run(600).error == error
    assert device.read_memory(driver.mapped.start, len(driver.mapped)) == before
    device.take_beats()
    assert_runs_correctly(device)


def test_it_says_which_command_was_bad(device):
    driver = driver_for(device, copy(Opcode.LOAD, Region.INPUT, 0, 8) * 2 + bytes(COMMAND_BYTES))
    assert driver.run(1000).error == ErrorCode.BAD_COMMAND
    assert driver.read(registers.COMMAND_INDEX) == 3


def test_a_program_must_be_aligned(device):
    driver = driver_for(device, END)
    driver.write(registers.REGION_BASE[Region.PROGRAM], driver.bases[Region.PROGRAM] + 8)
    assert driver.run(1000).error == ErrorCode.MISALIGNED


@pytest.mark.parametrize(
    ("region", "offset", "error"),
    [
        (Region.PROGRAM, 0, ErrorCode.READ_FAILED),
        (Region.PROGRAM, 1024, ErrorCode.READ_FAILED),
        (Region.INPUT, 64, ErrorCode.READ_FAILED),
        (Region.OUTPUT, 0, ErrorCode.WRITE_FAILED),
    ],
)
def test_a_bus_error_stops_it_and_the_next_inference_is_right(device, region, offset, error):
    program = small_program(device.config)
    driver = Driver(device, program.image, program.region_sizes)
    device.set_timing(Timing(stalls=0.2))
    device.set_fault(driver.bases[region] + offset, 8)
    outcome = driver.run(20_000)
    assert (outcome.error, outcome.busy) == (error, False)
    device.set_fault(0, 0)
    device.take_beats()
    assert_runs_correctly(device)


def test_a_silent_bus_raises_the_interrupt_at_the_cycle_limit(device):
    driver = driver_for(device, END)
    device.set_timing(Timing(latency=1_000_000))
    outcome = driver.run(300)
    assert (outcome.error, outcome.busy) == (ErrorCode.TIMEOUT, True)
    assert 300 <= outcome.cycles < 310


def test_the_host_can_abort_but_not_move_a_region_in_mid_run(device):
    driver = driver_for(device, ENDLESS + END)
    start = driver.write(registers.CONTROL, START)
    assert device.await_interrupt(300) is None
    size = registers.REGION_SIZE[Region.OUTPUT]
    assert device.write_register(size.offset, 1).response == SLVERR
    driver.write(registers.CONTROL, ABORT)
    assert driver.finish(start, 1000).error == ErrorCode.ABORTED
    assert driver.read(size) == SIZE
    device.take_beats()
    assert_runs_correctly(device)


def test_the_interrupt_can_be_masked_and_is_held_until_acknowledged(device):
    driver = driver_for(device, END)
    driver.write(registers.INTERRUPT_ENABLE, 0)
    start = driver.write(registers.CONTROL, START)
    assert device.await_interrupt(300) is None
    assert driver.read(registers.STATUS) == 0b10
    driver.write(registers.INTERRUPT_ENABLE, 1)
    assert driver.finish(start, 1000).error == ErrorCode.NONE
    assert driver.read(registers.STATUS) == 0
    assert device.await_interrupt(20) is None


def test_a_reset_in_mid_run_leaves_no_state(device):
    program = small_program(device.config)
    Driver(device, program.image, program.region_sizes).write(registers.CONTROL, START)
    assert device.await_interrupt(450) is None
    device.reset()
    assert_runs_correctly(device)


def test_corrupt_commands_always_end_and_write_only_where_they_may():
    program, random = small_program(BASE), np.random.default_rng(9)
    errors = set()
    with open_device(BASE) as device:
        for _ in range(300):
            image = bytearray(program.image)
            for position in random.integers(COMMAND_BYTES, 9 * COMMAND_BYTES, 3):
                image[position] ^= 1 << random.integers(8)
            driver = Driver(device, bytes(image), program.region_sizes)
            before = bytearray(device.read_memory(driver.mapped.start, len(driver.mapped)))
            errors.add(driver.run(5000).error)
            if driver.read(registers.STATUS) & 1:  # after a time-out the bus still drains
                device.await_interrupt(1000)
            assert not driver.read(registers.STATUS) & 1
            after = bytearray(device.read_memory(driver.mapped.start, len(driver.mapped)))
            start = driver.bases[Region.OUTPUT] - driver.mapped.start
            allowed = slice(start, start + program.region_sizes[Region.OUTPUT])
            after[allowed] = before[allowed]
            assert after == before
        device.take_beats()
        assert_runs_correctly(device)
    assert errors >= {
        ErrorCode.NONE,
        ErrorCode.BAD_COMMAND,
        ErrorCode.OUT_OF_RANGE,
        ErrorCode.TIMEOUT,
    }


@pytest.mark.parametrize(
    "change",
    [
        {"rows": 3},
        {"bus_bits": 16},
        {"requant_lanes": 16},
        {"depthwise_lanes": 4},
        {"activation_bytes": 2**24},
        {"rows": True},
    ],
)
def test_an_impossible_config_names_its_bad_size(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(BASE, **change)
