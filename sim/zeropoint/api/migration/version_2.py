"""Opening a .zpx file of version 2, which names its kinds by the classes of release 0.2.0."""

import json
import re
from functools import partial
from typing import Any

from zeropoint.model.formulas import Formula
from zeropoint.model.functions import LISTED, Function, curve_term
from zeropoint.program.program import Options, Program
from zeropoint.program.segments import HostSegment
from zeropoint.program.stored_names import KINDS
from zeropoint.program.zpx import Sections, decode_program


def stored_name(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", class_name).lower()


def _renamed(value: dict[str, Any]) -> dict[str, Any]:
    match value:
        case {"enum": [str(kind), member]}:
            return {"enum": [stored_name(kind), member]}
        case {"drop_channels": drops}:  # the fields of Optimizations
            return {"keep_channels": not drops}
    return {"options" if name == "optimizations" else name: own for name, own in value.items()}


def _table(curve: Formula, slope: float, **fields: Any) -> Function:
    return Function(term=curve_term(curve, slope), **fields)


# Those that have since become another kind.
_MERGED = {
    **dict.fromkeys(("curve", "operation", "unary"), Formula),
    # The host's C code and its places are made anew from its operators.
    **dict.fromkeys(("address", "host_call", "host_kernel", "host_step"), dict),
    "host_segment": lambda subgraph, **_: HostSegment(subgraph),
    "program": lambda offsets, memory_bytes, **fields: Program(**fields),
    "lookup": partial(Function, term=LISTED),
    "optimizations": Options,
    "table": _table,
}


def program_of_version_2(sections: Sections, name: str) -> Program:
    stored = json.loads(sections.description, object_hook=_renamed)
    objects = [[stored_name(kind), fields] for kind, fields in stored]
    return decode_program(sections, name, objects, KINDS | _MERGED)
