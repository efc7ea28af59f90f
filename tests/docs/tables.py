"""Rewrites the tables in docs/ that are made from the code. `make docs` runs this."""

import re
from pathlib import Path

import numpy as np

from zeropoint.formats.onnx import converters as onnx_converters
from zeropoint.formats.onnx.on_host import converters as onnx_host
from zeropoint.formats.stablehlo import converters as stablehlo_converters
from zeropoint.formats.tflite import converters as tflite_converters
from zeropoint.formats.tflite import folding as tflite_folding
from zeropoint.formats.tflite import host as tflite_host
from zeropoint.formats.tflite.variables import VARIABLE_OPERATORS
from zeropoint.golden.rounding import StatedRescale, fixed_point_of
from zeropoint.golden.rules import product_rescale
from zeropoint.isa.config import CONFIGS, ROUNDINGS, SETTINGS
from zeropoint.model.match import Match
from zeropoint.synth.port_page import markdown_table, register_tables

DOCS = Path(__file__).parents[2] / "docs"


def names(table):
    return ", ".join(f"`{name}`" for name in sorted(table))


def operators():
    rows = [
        ("on tensors", names(tflite_converters.CONVERTERS), names(onnx_converters.CONVERTERS)),
        ("on the host", names(tflite_host.HOST_CONVERTERS), names(onnx_host.HOST_CONVERTERS)),
        ("on state", names(VARIABLE_OPERATORS), ""),
        (
            "at compile time",
            names(tflite_folding.ARITHMETIC),
            "`Shape`, `Size`, and any standard operator whose inputs are all constant",
        ),
    ]
    return markdown_table(["", "TFLite", "ONNX"], rows)


def stablehlo():
    rows = [
        ("on tensors", names([*stablehlo_converters.ON_TENSORS, "tosa.rescale"])),
        ("of one tensor, as a table", names(stablehlo_converters.AS_TABLES)),
    ]
    return markdown_table(["", "StableHLO"], rows)


def rounding():
    sums = np.array([-10, -6, -2, -1, 1, 2, 5, 6, 10])
    rules = {f"`{match}`": product_rescale(match, 1.0, np.ones(1), 4.0) for match in Match}
    for name, twice in (("single", False), ("double", True)):
        rules[f"`tosa.rescale`, {name}"] = StatedRescale(fixed_point_of([0.25], twice))
    rows = [(name, *(rule(sums, 1) - 1).tolist()) for name, rule in rules.items()]
    return markdown_table(["`acc`", *map(str, sums)], rows)


def configs():
    def shown(value):
        if isinstance(value, tuple):
            return "all" if value == ROUNDINGS else ", ".join(value)
        return str(value).lower() if isinstance(value, bool) else f"{value:,}"

    rows = [("MACs a cycle", *(config.peak_macs for config in CONFIGS.values()))]
    rows += [(f"`{key}`", *(shown(vars(c)[key]) for c in CONFIGS.values())) for key in SETTINGS]
    rows = [row for row in rows if set(row[1:]) not in ({"true"}, {"all"})]
    return markdown_table(["", *(f"`{name}`" for name in CONFIGS)], rows)


TABLES = {
    "operators": operators,
    "stablehlo": stablehlo,
    "rounding": rounding,
    "configs": configs,
    "registers": register_tables,
}


def with_fresh_tables(text):
    def fresh(found):
        return f"<!-- {found[1]} -->\n{TABLES[found[1]]()}<!-- end -->"

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", fresh, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(with_fresh_tables(page.read_text()))
