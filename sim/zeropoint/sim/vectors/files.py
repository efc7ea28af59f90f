"""A layer's vectors as text: for `$readmemh`, Xilinx, Intel or C, with includes and a manifest."""

import json
from collections.abc import Callable, Iterator

from zeropoint.model.tensor import Array
from zeropoint.sim.vectors.contents import LayerVectors

MANIFEST_VERSION = 1
_C_VALUES_IN_A_LINE = 12


def _words(values: Array) -> list[str]:
    """Hexadecimal, in two's complement."""
    digits = values.astype(values.dtype.newbyteorder(">")).tobytes().hex(" ", values.itemsize)
    return digits.split()


def _hex(name: str, values: Array) -> list[str]:
    return _words(values)


def _coe(name: str, values: Array) -> list[str]:
    heading = ["memory_initialization_radix=16;", "memory_initialization_vector="]
    return [*heading, ",\n".join(_words(values)) + ";"]


def _mif(name: str, values: Array) -> list[str]:
    return [
        f"DEPTH = {values.size};",
        f"WIDTH = {8 * values.itemsize};",
        "ADDRESS_RADIX = HEX;",
        "DATA_RADIX = HEX;",
        "CONTENT",
        "BEGIN",
        *(f"{address:x} : {word};" for address, word in enumerate(_words(values))),
        "END;",
    ]


def _c_array(name: str, values: Array) -> str:
    return f"const {values.dtype.name}_t layer_{name}[{values.size}]"


def _c(name: str, values: Array) -> list[str]:
    numbers, step = values.ravel().tolist(), _C_VALUES_IN_A_LINE
    rows = (", ".join(map(str, numbers[at : at + step])) for at in range(0, len(numbers), step))
    body = (f"    {row}," for row in rows)
    return ['#include "layer.h"', "", f"{_c_array(name, values)} = {{", *body, "};"]


FORMATS: dict[str, Callable[[str, Array], list[str]]] = {
    "hex": _hex,
    "coe": _coe,
    "mif": _mif,
    "c": _c,
}


def _heading(contents: LayerVectors) -> str:
    """It has no text from the model, whose names could end a comment."""
    rule = contents.rounding or f"of {contents.match}"
    return f"Layer {contents.index} with the rounding {rule}, written by zeropoint."


def _verilog_include(contents: LayerVectors) -> Iterator[str]:
    yield f"// {_heading(contents)} Include it inside a module."
    yield "/* verilator lint_off UNUSEDPARAM */"
    yield from (f"localparam integer {name} = {n};" for name, n in contents.constants.items())
    yield "/* verilator lint_on UNUSEDPARAM */"


def _c_header(contents: LayerVectors) -> Iterator[str]:
    yield f"/* {_heading(contents)} */"
    yield from ("#ifndef LAYER_H", "#define LAYER_H", "", "#include <stdint.h>", "")
    yield from (f"#define LAYER_{name} ({n})" for name, n in contents.constants.items())
    yield ""
    yield from (f"extern {_c_array(name, v.values)};" for name, v in contents.vectors.items())
    yield from ("", "#endif")


def _manifest(contents: LayerVectors, file_format: str) -> str:
    files = {
        name: {
            "file": f"{name}.{file_format}",
            "shape": vector.values.shape,
            "order": vector.order,
            "count": vector.values.size,
            "width": 8 * vector.values.itemsize,
            "signed": vector.values.dtype.kind == "i",
        }
        for name, vector in contents.vectors.items()
    }
    manifest = {
        "version": MANIFEST_VERSION,
        "layer": contents.index,
        "name": contents.layer.name,
        "op": contents.layer.operator.origin.type,
        "match": contents.match,
        **({"rounding": contents.rounding} if contents.rounding else {}),
        "format": file_format,
        "files": files,
        "constants": contents.constants,
        "warnings": contents.warnings,
    }
    return json.dumps(manifest, indent=1)


def vector_files(contents: LayerVectors, file_format: str) -> dict[str, str]:
    """Each file's text, by its name."""
    files = {
        f"{name}.{file_format}": FORMATS[file_format](name, vector.values)
        for name, vector in contents.vectors.items()
    }
    files["layer.svh"] = list(_verilog_include(contents))
    if file_format == "c":
        files["layer.h"] = list(_c_header(contents))
    files["manifest.json"] = [_manifest(contents, file_format)]
    return {name: "\n".join(lines) + "\n" for name, lines in files.items()}
