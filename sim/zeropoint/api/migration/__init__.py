"""Opening the .zpx files of earlier versions."""

from dataclasses import replace

from zeropoint.api.migration.version_1 import program_of_version_1
from zeropoint.api.migration.version_2 import program_of_version_2
from zeropoint.errors import InputError
from zeropoint.formats.load import parse_model
from zeropoint.golden.rules import inexact_reasons, missing_rules
from zeropoint.program.program import Program
from zeropoint.program.zpx import Sections

_READERS = {1: program_of_version_1, 2: program_of_version_2}


def migrated(sections: Sections, name: str) -> Program:
    return _with_later_findings(_READERS[sections.version](sections, name))


def _with_later_findings(program: Program) -> Program:
    """Where the runtime has since been found to differ, an old program is not called exact."""
    try:
        model = parse_model(program.model.source, program.model.name)
    except InputError:
        return program
    if missing_rules(model, program.match):
        return program
    layers = enumerate(program.model.graph.layers)
    own = {operator.origin: number for number, layer in layers for operator in layer.operators}
    known = {entry.reason for entry in program.inexact}
    found = (
        replace(entry, layer=own.get(model.graph.layers[entry.layer].operator.origin))
        if entry.layer is not None
        else entry
        for entry in dict.fromkeys(inexact_reasons(model, program.match))
        if entry.reason not in known
    )
    return replace(program, inexact=(*program.inexact, *found))
