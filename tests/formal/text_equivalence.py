"""Proving that the Verilog equals Amaranth's own netlist, which shares no code with our emitter.

Registers are paired by name. If all pairs start equal, and each stays equal while all are, the
two designs are. A wrong pair can only make the proof fail. RAMs are cut out at their ports.
"""

import json
import re

from amaranth import Fragment, Module, Signal, Value
from amaranth.back import rtlil
from amaranth.hdl._ir import PortDirection
from amaranth.hdl._mem import MemoryInstance

from support.provers import run_yosys
from support.scopes import Scope

_MARK = "REGISTER_"
_RAM_PORTS = {"_en": "enable", "_addr": "address", "_data": "data"}


def _cut_rams(fragment, path, ports):
    for inner, name, _ in fragment.subfragments:
        if not isinstance(inner, MemoryInstance):
            _cut_rams(inner, f"{path}{name}.", ports)
            continue
        for way, (port,) in (("write", inner._write_ports), ("read", inner._read_ports)):
            for role, word in _RAM_PORTS.items():
                is_input = (way, word) == ("read", "data")
                direction = PortDirection.Input if is_input else PortDirection.Output
                ports[f"{path}{name}.{way}_{word}"] = getattr(port, role), direction
    fragment.subfragments = [
        o for o in fragment.subfragments if not isinstance(o[0], MemoryInstance)
    ]


def _mark_registers(top, reset_all):
    """Each is named after the part whose port it is, or else the one that drives it."""
    homes = {
        id(Value.cast(value)): scope.path
        for scope in top.walk()
        if scope.ports
        for _, _, value in scope.ports.signature.flatten(scope.ports)
    }
    for scope in top.walk():
        for signal in scope.registers:
            signal.name = f"{_MARK}{_key(homes.get(id(signal), scope.path))}_{signal.name}"
            signal._reset_less &= not reset_all


def _amaranths_netlist(design):
    component, m, ports = design.component(), Module(), {}
    m.submodules.inner = inner = Fragment.get(component, None)
    _cut_rams(inner, "", ports)
    _mark_registers(top := Scope(inner, ""), design.reset_all)
    m.submodules.added = top.m  # empty, but Amaranth warns if it is unused
    members = component.signature.flatten(component)
    for port, (_, _, value) in zip(design.ports(), members, strict=True):
        outer, own = Signal(port.width, name=port.name), Value.cast(value).as_unsigned()
        m.d.comb += own.eq(outer) if port.is_input else outer.eq(own)
        ports[port.name] = outer, PortDirection.Input if port.is_input else PortDirection.Output
    return rtlil.convert(m, name=design.top, ports=ports, emit_src=False)


def _key(name):
    """Without the separators, in which the two differ, unless they part two numbers."""
    return re.sub(r"payload|(?<!\d)_|_(?!\d)|[^\w]", "", name)


class _Flat:
    """A flattened design as Yosys's JSON, from which registers can be cut out."""

    def __init__(self, path):
        self._path = path
        (self._module,) = json.loads(path.read_text())["modules"].values()
        self._next, self.firsts, cells = {}, {}, self._module["cells"]
        for name in [name for name, cell in cells.items() if cell["type"] == "$dff"]:
            cell = cells.pop(name)
            assert int(cell["parameters"]["CLK_POLARITY"], 2) == 1
            assert cell["connections"]["CLK"] == self._module["ports"]["clk"]["bits"]
            self._next.update(zip(cell["connections"]["Q"], cell["connections"]["D"], strict=True))
        nets = self._module["netnames"]
        for net in nets.values():
            firsts = zip(net["bits"], net["attributes"].get("init", "")[::-1], strict=False)
            self.firsts |= {bit: first for bit, first in firsts if first != "x"}
        self.registers = {name: net["bits"] for name, net in nets.items() if self.has(net["bits"])}

    def has(self, bits):
        return all(bit in self._next for bit in bits)

    def cut(self, name, bits):
        """The register becomes an input that both designs share, and an output: its next value."""
        ports = self._module["ports"]
        ports[f"{name}.now"] = {"direction": "input", "bits": bits}
        ports[f"{name}.next"] = {"direction": "output", "bits": [*map(self._next.pop, bits)]}

    def _never_changes(self, bit, choices):
        """Whether its next value is always itself or its first, as in a field that nothing sets."""
        sources = {self._next[bit]}
        while chosen := sources & choices.keys():
            sources = (sources - chosen).union(*map(choices.get, chosen))
        return sources <= {bit, self.firsts.get(bit)}

    def save(self):
        """Any other register that has no partner becomes a free input of this design alone."""
        cells, choices = list(self._module["cells"].values()), {}
        for own in (cell["connections"] for cell in cells if cell["type"] in ("$mux", "$pmux")):
            width = len(own["Y"])
            choices |= {y: [own["A"][n], *own["B"][n::width]] for n, y in enumerate(own["Y"])}
        for bit in [bit for bit in self._next if self._never_changes(bit, choices)]:
            del self._next[bit]
            cells.append({"type": "$_BUF_", "connections": {"A": [self.firsts[bit]], "Y": [bit]}})
        self._module |= {"netnames": {}, "cells": {f"${n}": own for n, own in enumerate(cells)}}
        if self._next:
            self._module["cells"]["$alone"] = {
                "type": "$anyseq",
                "parameters": {"WIDTH": len(self._next)},
                "connections": {"Y": list(self._next)},
            }
        self._path.write_text(json.dumps({"modules": {self._path.stem: self._module}}))


def unproved(design, verilog, folder):
    """The registers, outputs and RAM inputs that may differ."""
    (folder / "gold.il").write_text(_amaranths_netlist(design))
    (folder / "gate.v").write_text(verilog)
    rams, script = f"{design.top}_ram_*", []
    reading = {
        "gold": ["read_rtlil gold.il"],
        "gate": ["read_verilog gate.v", *[f"blackbox {rams}"] * bool(design.rams())],
    }
    for name, commands in reading.items():
        script += [*commands, f"hierarchy -top {design.top}", "proc -norom", "flatten -noscopeinfo"]
        script += [f"expose -evert t:{rams}", "delete -port w:*.clk", "opt_expr -keepdc"]
        script += ["opt_clean", "wreduce t:$mul", "opt_clean", f"select {design.top}"]
        script += [f"write_json -selected {name}.json", "design -reset"]
    run_yosys(folder, *script)

    gold, gate = (_Flat(folder / f"{name}.json") for name in reading)
    theirs = {_key(n.partition(_MARK)[2]): own for n, own in gold.registers.items() if _MARK in n}
    failed = []
    for name, bits in gate.registers.items():
        other = theirs.get(_key(name), [])
        if len(other) == len(bits) and gold.has(other) and gate.has(bits):
            firsts = [None if design.reset_all else gold.firsts[bit] for bit in other]
            failed += [name] * (firsts != [*map(gate.firsts.get, bits)])
            gold.cut(name, other)
            gate.cut(name, bits)
    gold.save()
    gate.save()

    script = [f"read_json {name}.json" for name in reading]
    script += [
        "equiv_make gold gate both",
        "hierarchy -top both",
        "opt_merge",
        "equiv_simple -seq 0",
    ]
    run_yosys(folder, *script, "tee -q -o status.txt equiv_status")
    status = (folder / "status.txt").read_text()
    assert re.search(r"Found [1-9]\d* \$equiv cells", status), status
    found = re.findall(r"Unproven \$equiv \S+: \\(\S+?)(?:\.next)?_gold", status)
    assert bool(found) != ("Equivalence successfully proven" in status), status
    return sorted({*failed, *found})
