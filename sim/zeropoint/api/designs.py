"""The user's own design, ready for a regression."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from zeropoint.api.models import open_model
from zeropoint.errors import InputError, printable
from zeropoint.files.writing import write_file
from zeropoint.formats.editing import Edits
from zeropoint.formats.load import NO_EDITS
from zeropoint.progress import Say, quiet
from zeropoint.regress.dut.description import check_source, read_description
from zeropoint.regress.dut.design import open_dut
from zeropoint.regress.dut.draft import write_draft
from zeropoint.regress.dut.suite import DutSuite
from zeropoint.toolchain.hdl import verilated, vhdl
from zeropoint.toolchain.hdl.sources import Sources


def open_design(
    path: Path, match: str | None = None, edits: Edits = NO_EDITS, say: Say = quiet
) -> DutSuite:
    """`edits` are for the model of a design that is a whole layer."""
    description = read_description(path)
    if edits.flags and description.table.unit != "layer":
        raise InputError(f"{path}: names no model for {edits.flags}; leave that out")
    return DutSuite(dut=open_dut(description, match, partial(open_model, edits=edits), say))


def draft_design(path: Path, files: Sequence[Path], unit: str, top: str | None = None) -> list[str]:
    """Writes a design file. Returns the keys that are still to be filled in."""
    from zeropoint.toolchain.hdl import verilog

    if path.exists():  # it may hold the user's edits
        raise InputError(f"{path}: is already there; delete it, or give -o another name")
    for file in files:
        check_source(Path(), str(file))
    sources = Sources(str(files[-1]), Path.cwd(), tuple(map(str, files)))
    parsed = None if sources.is_vhdl else verilog.Parsed(sources, verilated.MACROS)
    if top is None:
        tops = parsed.tops() if parsed else vhdl.tops(sources)
        if len(tops) != 1:
            found = (
                f"has the tops {printable(', '.join(tops), 300)}"
                if tops
                else "has no top with ports"
            )
            raise InputError(f"{sources.name}: {found}; name the design's with --top")
        (top,) = tops
    module = parsed.module(top) if parsed else vhdl.module(sources, top)
    folder = path.parent.resolve()
    names = (Path(os.path.relpath(file.parent.resolve(), folder), file.name) for file in files)
    draft = write_draft(
        replace(sources, files=tuple(own.as_posix() for own in names)), module, unit
    )
    write_file(path, draft.text.encode(errors="replace"))
    return draft.unfilled
