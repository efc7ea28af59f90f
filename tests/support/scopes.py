"""The modules and signals of an elaborated design, under the names that its source declares.

Tests look signals up here and change their values, so that they need not match the text of the
source or of the Verilog. This file alone uses Amaranth's internals.
"""

import re
from fnmatch import fnmatch

from amaranth import Fragment, Module, Signal, Value
from amaranth.hdl._ast import Assign
from amaranth.hdl._xfrm import StatementTransformer, ValueTransformer
from amaranth.lib import wiring

from zeropoint.synth.verilog import to_verilog


class Scope:
    """One module. `scope["engine.pipeline"]` is a module inside it; `ports` is its component."""

    def __init__(self, fragment, path, top=None):
        self.path = path
        self._fragment, self._top = fragment, top or self
        self.m = top.m if top else Module()  # for logic that a test adds
        origins = [getattr(own, "_elaboratable_", own) for own in fragment.origins or ()]
        self.ports = next((own for own in origins if isinstance(own, wiring.Component)), None)
        self._driven = [s for block in fragment.statements.values() for s in block._lhs_signals()]
        clocked = fragment.statements.get("sync")
        self.registers = list(clocked._lhs_signals()) if clocked else []
        self._inner = {
            name: Scope(inner, f"{path}.{name}", self._top)
            for inner, name, _ in fragment.subfragments
        }

    def _missing(self, what):
        return LookupError(f"{self.path} has no {what}: update the test that names it")

    def __getitem__(self, path):
        name, _, rest = path.partition(".")
        if name not in self._inner:
            raise self._missing(f'submodule "{name}"')
        return self._inner[name][rest] if rest else self._inner[name]

    def walk(self):
        yield self
        for inner in self._inner.values():
            yield from inner.walk()

    def each(self, pattern):
        """The modules at any depth whose own name matches."""
        found = [own for own in self.walk() if fnmatch(own.path.rpartition(".")[2], pattern)]
        if not found:
            raise self._missing(f'submodule "{pattern}"')
        return found

    def signal(self, name):
        """One that this module drives."""
        for signal in self._driven:
            if signal.name == name:
                return signal
        raise self._missing(f'signal "{name}"')

    def stages(self, name):
        """The signals of a `PipelineBuilder`'s value, first stage first."""
        found = [own for own in self._driven if re.fullmatch(rf"{name}_s\d+", own.name)]
        if not found:
            raise self._missing(f'pipeline value "{name}"')
        return sorted(found, key=stage_of)

    def change(self, target, wrong):
        """Give `wrong(right)` to all that read `target`, which is a signal or a field of one."""
        (signal,) = Value.cast(target)._lhs_signals()
        renamer = _Renamer(signal, Signal.like(signal, name=f"right_{signal.name}"))
        right = renamer(Value.cast(target))
        right = right if isinstance(target, Value) else target.shape()(right)
        statements = [signal.eq(renamer.new), Value.cast(target).eq(wrong(right))]
        (driver,) = [own for own in self._top.walk() if any(s is signal for s in own._driven)]
        blocks = driver._fragment.statements
        blocks.update({domain: _Retargeter(renamer)(block) for domain, block in blocks.items()})
        driver._fragment.add_statements("comb", statements)


class _Renamer(ValueTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def on_Signal(self, value):
        return self.new if value is self.old else value


class _Retargeter(StatementTransformer):
    def __init__(self, renamer):
        self._renamer = renamer

    def on_Assign(self, statement):
        return Assign(self._renamer(statement.lhs), statement.rhs)


def delayed(m, value):
    late = Signal(value.shape())
    m.d.sync += late.eq(value)
    return late


def stage_of(signal):
    return int(signal.name.rpartition("_s")[2])


def elaborated(design):
    """The design's top module, for look-ups."""
    top = Scope(Fragment.get(design.component(), None), design.top)
    Fragment.get(top.m, None)  # or Amaranth warns that it is unused
    return top


def verilog_with(design, edit):
    """The design's Verilog, after `edit` has been called with its top module."""
    component = design.component()
    fragment = Fragment.get(component, None)
    top = Scope(fragment, design.top)
    edit(top)
    fragment.add_subfragment(Fragment.get(top.m, None), "added")
    fragment.origins = None  # or the component would be counted twice
    component.elaborate = lambda platform: fragment
    return to_verilog(component, design.top, design.summary).verilog
