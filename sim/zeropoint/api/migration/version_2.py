"""Opening a .zpx file of version 2, which names its kinds by the classes of release 0.2.0."""

import json
import re
from typing import Any

from zeropoint.program.program import Program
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


def program_of_version_2(sections: Sections, name: str) -> Program:
    objects = [
        ["options" if kind == "Optimizations" else stored_name(kind), fields]
        for kind, fields in json.loads(sections.description, object_hook=_renamed)
    ]
    return decode_program(sections, name, objects)
