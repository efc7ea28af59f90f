"""Ways to end an inference before its time."""

from enum import StrEnum

from zeropoint.isa import registers
from zeropoint.isa.registers import EVENTS, Activity, ErrorCode
from zeropoint.regress.bus import Traffic, settle
from zeropoint.regress.case import Bins, expect
from zeropoint.sim.driver import ABORT, START, Driver
from zeropoint.sim.protocol import Channel

_REACTION = 16  # cycles within which a limit or an abort may come too late to matter


class Disturbance(StrEnum):
    RESET = "a reset"
    READ_ERROR = "a read error"
    WRITE_ERROR = "a write error"
    ABORT = "an abort"
    TIMEOUT = "a time-out"


def disturb(
    driver: Driver,
    how: Disturbance,
    share: float,
    clean: Traffic,
    cycles: int,
    limit: int,
    bins: Bins,
) -> None:
    """Start an inference, and disturb it after a `share` of its undisturbed run.

    That run made the traffic `clean` and took `cycles`; no correct one takes `limit`.
    """
    moment = int(share * cycles)
    if how == Disturbance.RESET:
        _reset(driver, moment, bins)
    elif how == Disturbance.ABORT:
        _abort(driver, moment, limit, bins)
    elif how == Disturbance.TIMEOUT:
        _time_out(driver, moment, bins)
    else:
        words = clean.words(Channel.AR if how == Disturbance.READ_ERROR else Channel.AW)
        if len(words):
            _fail_word(driver, int(words[int(share * len(words))]), limit, bins)


def _start(driver: Driver, limit: int, wait: int) -> int:
    driver.write(registers.CYCLE_LIMIT, limit)
    start = driver.write(registers.CONTROL, START)
    driver.device.await_interrupt(wait)
    return start


def _reset(driver: Driver, moment: int, bins: Bins) -> None:
    device = driver.device
    _start(driver, registers.CYCLE_LIMIT.reset, moment)
    traffic, events = Traffic.take(device), device.take_events().values
    device.reset()
    for register in registers.REGISTERS:
        if register.access == "rw" or register in (registers.STATUS, registers.CYCLES):
            value = driver.read(register)
            expect(value == register.reset, f"after a reset, {register.name} reads {value:#x}")
    expect(device.await_interrupt(_REACTION) is None, "after a reset, irq is high")
    expect(not len(device.take_transfers()), "after a reset, the core goes on using the bus")
    working = len(events) and events[-1] >> EVENTS.fields[Activity.WORKING].offset & 1
    bins["resets/reads in flight"] += traffic.in_flight(Channel.AR) > 0
    bins["resets/writes in flight"] += traffic.in_flight(Channel.AW) > 0
    bins["resets/array at work"] += int(working)


def _abort(driver: Driver, moment: int, limit: int, bins: Bins) -> None:
    start = _start(driver, limit, moment)
    written = driver.write(registers.CONTROL, ABORT)
    outcome = driver.finish(start, limit)
    error, _ = settle(driver, outcome, bins)
    too_late = outcome and error == ErrorCode.NONE and start + outcome.cycles < written + _REACTION
    expect(error == ErrorCode.ABORTED or too_late, f"an abort ended in {error.name}")


def _time_out(driver: Driver, limit: int, bins: Bins) -> None:
    outcome = driver.run(limit)
    error, _ = settle(driver, outcome, bins)
    assert outcome
    expect(
        outcome.cycles < limit + _REACTION
        and (error == ErrorCode.NONE or (error == ErrorCode.TIMEOUT and outcome.cycles >= limit)),
        f"with a limit of {limit} cycles, it ended in {error.name} after {outcome.cycles}",
    )


def _fail_word(driver: Driver, address: int, limit: int, bins: Bins) -> None:
    driver.device.set_fault(address, 1)
    error, traffic = settle(driver, driver.run(limit), bins)
    driver.device.set_fault(0, 0)
    # Under other stalls, a command past END that was fetched before may not be fetched again.
    allowed = traffic.errors() or {ErrorCode.NONE}
    expect(error in allowed, f"with a bus error at {address:#x}, it ended in {error.name}")
