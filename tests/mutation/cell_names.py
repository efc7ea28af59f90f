"""Names for a netlist's cells that last until the logic of their own signal is edited.

Yosys names a cell by its line in the Verilog. Here it is `SIGNAL@DIGEST/TYPE#N`: the declared
signal that it helps to compute, a digest of that signal's logic, and its place in that logic.
"""

from collections import Counter, defaultdict

from zeropoint.toolchain.cache import digest


def _instance(cell_name):
    path = cell_name.removeprefix("$flatten").replace("\\", "")
    return path.rpartition(".$" if "$" in path else ".")[0]  # empty in the top module


def _bits(cell, direction):
    ports = sorted(port for port, own in cell["port_directions"].items() if own == direction)
    return [bit for port in ports for bit in cell["connections"][port]]


def _declared_outputs(module):
    """For each cell that drives a declared signal of its own instance, that signal and bit."""
    aliases = defaultdict(list)
    for path, net in module["netnames"].items():
        instance, _, name = path.rpartition(".")
        if "$" not in name:
            for index, bit in enumerate(net["bits"]):
                # The narrowest alias is the signal itself; wider ones are structs that hold it.
                aliases[instance, bit].append((len(net["bits"]), name, index))
    signals = {}
    for name, cell in module["cells"].items():
        instance = _instance(name)
        found = [alias for bit in _bits(cell, "output") for alias in aliases[instance, bit]]
        if cell["type"] == "$mem_v2":
            signals[name] = (name, 0)
        elif found:
            _, signal, index = min(found)
            signals[name] = (f"{instance}.{signal}", index)
    return signals


def lasting_names(module):
    """From each lasting name to Yosys's own. `module` is flattened, as `write_json` gives it."""
    cells, signals = module["cells"], _declared_outputs(module)
    drivers = {bit: name for name, cell in cells.items() for bit in _bits(cell, "output")}

    def cone(name, found):
        """The cells behind this one, back to and including those of other declared signals."""
        for source in filter(None, map(drivers.get, _bits(cells[name], "input"))):
            if source not in found:
                found[source] = None
                if source not in signals:
                    cone(source, found)
        return found

    def described(name):
        widths = [len(bits) for _, bits in sorted(cells[name]["connections"].items())]
        return signals[name][0] if name in signals else f"{cells[name]['type']}{widths}"

    cones = {root: list(cone(root, {root: None})) for root in signals}
    digests = {root: digest(*map(described, cones[root]))[:4] for root in signals}
    names, uses = {}, Counter()
    for root in sorted(signals, key=lambda own: (signals[own], digests[own])):
        signal = signals[root][0].lstrip(".")
        for name in cones[root]:
            if name not in names and (name == root or name not in signals):
                stem = f"{signal}@{digests[root]}/{cells[name]['type'].lstrip('$')}"
                uses[stem] += 1
                names[name] = f"{stem}#{uses[stem]}"
    return {lasting: own for own, lasting in names.items()}
