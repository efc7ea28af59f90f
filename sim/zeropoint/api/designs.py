"""The user's own design, ready for a regression."""

from functools import partial
from pathlib import Path

from zeropoint.api.models import open_model
from zeropoint.errors import InputError
from zeropoint.formats.editing import Edits
from zeropoint.formats.load import NO_EDITS
from zeropoint.progress import Say, quiet
from zeropoint.regress.dut.description import LayerFile, read_description
from zeropoint.regress.dut.design import open_dut
from zeropoint.regress.dut.suite import DutSuite


def open_design(
    path: Path, match: str | None = None, edits: Edits = NO_EDITS, say: Say = quiet
) -> DutSuite:
    """`edits` are for the model of a design that is a whole layer."""
    description = read_description(path)
    if (edits.until or edits.shapes) and not isinstance(description.table, LayerFile):
        raise InputError(f"{path}: names no model for --until and --shape; leave them out")
    return DutSuite(dut=open_dut(description, match, partial(open_model, edits=edits), say))
