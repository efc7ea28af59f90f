"""Faults that the proofs must find. Each changes a signal that the RTL declares."""

from collections.abc import Callable
from dataclasses import dataclass

from amaranth import Signal

from support.scopes import Scope, delayed


@dataclass(frozen=True)
class Fault:
    """An edit to a design's top module, and the assertion that it must break."""

    plant: Callable[[Scope], None]
    assertion: str


def stuck_at(constant, name, assertion="*", module=None):
    """The last stage of a pipeline value is a constant."""

    def plant(top):
        top.change((top[module] if module else top).stages(name)[-1], lambda _: constant)

    return Fault(plant, assertion)


def _forgetful_skid(top):
    for skid in top.each("skid"):
        top.change(skid.signal("held"), lambda _, skid=skid: skid.ports.i.payload)


def _skid_stays_full(top):
    def sticky(full):
        was_full = Signal()
        top.m.d.sync += was_full.eq(was_full | full)
        return full | was_full

    for skid in top.each("*skid"):
        top.change(skid.signal("full"), sticky)


def _beat_lost_in_a_stall(top):
    top.change(top.stages("valid")[0], lambda valid: valid & top.ports.o.ready)


def _only_first_cycle(top, signal):
    top.change(signal, lambda right: right & ~delayed(top.m, right))


def _uncounted(top):
    for half in ("bus_reader", "bus_writer"):
        top.change(top[half].signal("outstanding"), lambda _: 0)


def _odd_length(half, name):
    return lambda top: top.change(getattr(top[half].ports.bus, name), lambda length: length | 1)


def drop_a_carry(top):
    top.change(top["lane0"].stages("middle")[0], lambda middle: middle[:32])


FORGETFUL_SKID = Fault(_forgetful_skid, "*holds")
STUCK = Fault(_skid_stays_full, "*moves_on")
BEAT_LOST_IN_A_STALL = Fault(_beat_lost_in_a_stall, "*on_time")
RESULT_LOST = Fault(lambda top: _only_first_cycle(top, top.stages("valid")[2]), "*none_lost")
ALWAYS_PAIRED = stuck_at(1, "paired", "*right")
UNCOUNTED_READS = Fault(_uncounted, "*at_most_8")
UNCOUNTED_WRITES = Fault(_uncounted, "at_most_8_unanswered")
ALWAYS_LAST = stuck_at(1, "last", "*wlast_ends_each_burst", "bus_writer")
CHANNEL_FAULTS = (
    Fault(_odd_length("bus_reader", "arlen"), "*ar.within_4_kib"),
    Fault(_odd_length("bus_writer", "awlen"), "*aw.within_4_kib"),
    Fault(
        lambda top: _only_first_cycle(top, top["bus_writer"].ports.bus.awvalid), "*aw.offer.holds"
    ),
)
