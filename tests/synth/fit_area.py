"""Fits the factors of zeropoint.synth.area to Yosys's netlists: PYTHONPATH=tests python THIS_FILE.

Run it when the RTL has changed so much that test_area.py fails. It takes about half an hour.
"""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from support.configs import random_config
from zeropoint.isa.config import BASE, BASE_X2, BASE_X4, KIB, SMALL, TINY, Config
from zeropoint.synth import area, wrapper
from zeropoint.synth.designs import Design
from zeropoint.synth.mapping import NETLIST, map_to_cells
from zeropoint.synth.targets import ECP5, XC7

LEAN = {"roundings": ("double",), "wide_results": False, "lookup_tables": False, "counters": False}
FITTED = [
    Config("least", 2, 2, 4, 1, 4 * KIB, KIB, 32, 4, 32, **LEAN),
    Config("lean", 16, 16, 32, 8, 64 * KIB, 64 * KIB, 512, 4, 64, **LEAN),
    *(TINY, SMALL, BASE, BASE_X2, BASE_X4),
    *(random_config(seed, 64) for seed in range(10)),
]
PARTS = {  # by the start of a signal's name; the rest is "bus"
    "activations.": "activations",
    "engine.weight_buffer.": "buffers",
    "engine.record_buffer.": "buffers",
    "engine.pipeline.mac.": "array",
    "engine.pipeline.": "lanes",
    "engine.": "addressing",
}
CHAIN_ENDS = 4  # the LUTs that nextpnr adds to lead into and out of an ECP5's carry chain
GATES = r"LUT\d|INV|CCU2C|CARRY4|MUXF\d"


def part_of(name):
    name = name.removeprefix("wrapped.")
    return next((part for start, part in PARTS.items() if name.startswith(start)), "bus")


def measure(config, family):
    """{resource: {part: count}}. A gate is shared among the parts of the cells that it feeds."""
    folder = map_to_cells(Design(config), family, print).folder
    top = json.loads((folder / NETLIST).read_text())["modules"][wrapper.TOP]
    cells, names = top["cells"], defaultdict(list)
    for name, net in top["netnames"].items():
        for bit in net["bits"] if "$" not in name and name.islower() else ():
            names[bit].append(name)

    def bits(cell, way):
        ports = cells[cell]["port_directions"].items()
        return [
            bit for port, own in ports if own == way for bit in cells[cell]["connections"][port]
        ]

    gates = {cell for cell in cells if re.fullmatch(GATES, cells[cell]["type"])}
    drivers = {bit: gate for gate in gates for bit in bits(gate, "output")}
    owners = defaultdict(set)
    for cell in cells.keys() - gates - {c for c in cells if "port_directions" not in cells[c]}:
        # A register also has the name of each port that it reaches; a stage's name is its own.
        known = [name for bit in bits(cell, "output")[:1] for name in names[bit]] or [cell]
        own = max(known, key=lambda name: (bool(re.search(r"_s\d+$|words", name)), name.count(".")))
        part, reached = part_of(own), [cell]
        while reached:
            if part not in owners[each := reached.pop()]:
                owners[each].add(part)
                reached += [drivers[bit] for bit in bits(each, "input") if bit in drivers]

    counts = {"luts": Counter(), "ffs": Counter()}
    for resource, count in counts.items():
        for pattern, share in family.cells[resource].items():
            for cell, parts in owners.items():
                for part in parts if re.fullmatch(pattern, cells[cell]["type"]) else ():
                    count[part] += share / len(parts)
    carries = {cells[c]["connections"]["COUT"][0] for c in gates if cells[c]["type"] == "CCU2C"}
    for cell, parts in owners.items():
        is_first = (
            cells[cell]["type"] == "CCU2C" and cells[cell]["connections"]["CIN"][0] not in carries
        )
        for part in parts if is_first else ():
            counts["luts"][part] += CHAIN_ENDS / len(parts)
    for rams in area.core_rams(config):
        counts["luts"][rams.part] -= area.ram_luts(rams, family)
    return counts


def fitted(part, counts):
    """By least squares of the errors as shares of each whole core."""
    rows = [area.terms(config)[part] for config in FITTED]
    totals = np.array([count.total() for count in counts])
    matrix = np.array([list(row.values()) for row in rows], float) / totals[:, None]
    factors = np.linalg.lstsq(matrix, [count[part] for count in counts] / totals)[0]
    return dict(zip(rows[0], factors.round(2).tolist(), strict=True))


def fit_family(family):
    measured = [measure(config, family) for config in FITTED]
    return {
        resource: {
            part: fitted(part, [counts[resource] for counts in measured])
            for part in area.terms(BASE)
        }
        for resource in ("luts", "ffs")
    }


if __name__ == "__main__":
    factors = {family.name: fit_family(family) for family in (ECP5, XC7)}
    Path(str(area.FACTORS)).write_text(json.dumps(factors, indent=1) + "\n")
