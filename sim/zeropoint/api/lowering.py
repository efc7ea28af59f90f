"""A model as StableHLO."""

from zeropoint.errors import InputError
from zeropoint.formats.stablehlo.writer.graph import FORMS, write_stablehlo
from zeropoint.model.model import Model

ROUNDINGS = ("double", "single")


def lower_model(model: Model, to: str, *, rounding: str | None = None) -> str:
    """The text of an .mlir file. `rounding` is that of the tosa form, by default double."""
    if to not in FORMS:
        raise InputError(f"there is no form {to!r}; use one of {', '.join(FORMS)}")
    if rounding not in (None, *ROUNDINGS):
        raise InputError(f"there is no rounding {rounding!r}; use {' or '.join(ROUNDINGS)}")
    if rounding and to != "tosa":
        raise InputError(f"only the tosa form has a choice of rounding; leave it out for {to}")
    return write_stablehlo(model, to, rounding != "single")
