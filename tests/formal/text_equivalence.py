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


def _registers(module):
    """Each wire whose bits are all registers' outputs, and the first value of each such bit."""
    cells = (cell for cell in module["cells"].values() if cell["type"] == "$dff")
    firsts = {bit: "x" for cell in cells for bit in cell["connections"]["Q"]}
    for net in module["netnames"].values():
        for bit, first in zip(net["bits"], net["attributes"].get("init", "")[::-1], strict=False):
            firsts |= {bit: first} if bit in firsts and first != "x" else {}
    nets = module["netnames"].items()
    return {name: net["bits"] for name, net in nets if firsts.keys() >= set(net["bits"])}, firsts


def unproved(design, verilog, folder):
    """The registers and outputs that may differ."""
    (folder / "gold.il").write_text(_amaranths_netlist(design))
    (folder / "gate.v").write_text(verilog)
    rams = f"{design.top}_ram_*"
    reading = {
        "gold": ["read_rtlil gold.il"],
        "gate": ["read_verilog gate.v", *[f"blackbox {rams}"] * bool(design.rams())],
    }
    script = []
    for name, commands in reading.items():
        script += [*commands, f"hierarchy -top {design.top}", "proc -norom", "flatten -noscopeinfo"]
        script += [f"expose -evert t:{rams}", "delete -port w:*.clk", f"rename {design.top} {name}"]
        script += ["opt_expr -keepdc", "opt_clean", "wreduce t:$mul", "opt_clean", f"select {name}"]
        script += [f"write_json -selected {name}.json", f"write_rtlil -selected {name}.flat"]
        script += ["design -reset"]
    run_yosys(folder, *script)
    (gold, gold_firsts), (gate, gate_firsts) = (
        _registers(json.loads((folder / f"{name}.json").read_text())["modules"][name])
        for name in reading
    )
    theirs = {_key(name.partition(_MARK)[2]): name for name in gold if _MARK in name}
    pairs, paired, failed = [], set(), []
    for name, bits in gate.items():
        other = theirs.get(_key(name))
        if other and len(gold[other]) == len(bits) and not paired >= set(bits):
            pairs.append((other, name))
            paired |= set(bits)
            firsts = ["x" if design.reset_all else gold_firsts[bit] for bit in gold[other]]
            failed += [name] * (firsts != [gate_firsts[bit] for bit in bits])
    script = []
    for side, name in enumerate(reading):
        script += [f"read_rtlil {name}.flat", f"cd {name}", "setattr -unset init"]
        script += [f"rename \\{pair[side]} \\{_MARK}{pair[1]}" for pair in pairs]
        script += [f"rename -hide w:* w:{_MARK}* %d x:* %d", "rename -hide c:*"]
        # Each pair becomes an input that both share, and an output with its next value.
        script += [f"expose -evert-dff w:{_MARK}* t:$dff", "opt_clean", "cd"]
    script += ["equiv_make gold gate both", "hierarchy -top both", "opt_clean -purge", "opt_merge"]
    run_yosys(folder, *script, "equiv_simple -seq 0", "tee -q -o status.txt equiv_status")
    status = (folder / "status.txt").read_text()
    assert re.search(r"Found [1-9]\d* \$equiv cells", status), status
    found = re.findall(rf"Unproven \$equiv \S+: \\(?:{_MARK})?(\S+?)(?:\.d)?_gold", status)
    assert bool(found) != ("Equivalence successfully proven" in status), status
    return sorted({*failed, *found})
