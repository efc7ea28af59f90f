"""Running a `RandomRuns` program, and checking all that the core shows of it."""

from functools import cache

import numpy as np

from support.commands import RandomRuns
from zeropoint.isa import registers
from zeropoint.isa.commands import COMMAND_BYTES, Region
from zeropoint.isa.registers import COUNTERS, EVENTS, Activity, ErrorCode
from zeropoint.model.layers import STAGES
from zeropoint.sim.device import Timing
from zeropoint.sim.driver import Driver


@cache
def program_with(tiles, config):
    program = RandomRuns(config, np.random.default_rng(1))
    tiles(program)
    return program, program.image, {stage: program.beats(stage) for stage in STAGES}


def assert_runs_as_modelled(device, tiles, stalls=0.0):
    program, image, stages = program_with(tiles, device.config)
    device.set_timing(Timing(8, stalls))
    driver = Driver(device, image, program.sizes)
    device.write_memory(driver.bases[Region.INPUT], bytes(program.input))
    outcome = driver.run(600_000)
    assert outcome.error == ErrorCode.NONE
    for stage, beats in device.take_beats().items():
        assert beats.values.shape == stages[stage].shape
        assert (beats.values == stages[stage].astype(beats.values.dtype)).all(), stage
    output = device.read_memory(driver.bases[Region.OUTPUT], device.config.activation_bytes)
    assert output == program.activations.tobytes()

    counts = {name: driver.read(counter) for name, counter in COUNTERS.items()}
    events = device.take_events()
    for name, bit in EVENTS.fields.items():
        assert (
            counts[name] == np.diff(events.cycles)[events.values[:-1] >> bit.offset & 1 == 1].sum()
        )
    assert counts[Activity.WORKING] == program.steps
    assert counts["read_beats"] * device.config.bus_bytes == len(image) + len(program.input)
    assert counts["write_beats"] * device.config.bus_bytes == len(output)
    assert sum(counts[activity] for activity in Activity) == outcome.cycles - 2
    assert driver.read(registers.CYCLES) == outcome.cycles
    assert driver.read(registers.COMMAND_INDEX) == len(image) // COMMAND_BYTES - 1
