"""The error report for a terminal: a table, and a plot of bars."""

from collections.abc import Sequence

from zeropoint.cli.display import print_table
from zeropoint.cli.reports.simulation import short_name
from zeropoint.golden.error_report import Error, ErrorRow

_BAR = 30


def _title(row: ErrorRow) -> tuple[object, str]:
    return "" if row.layer is None else row.layer, short_name(row.name)


def _cells(error: Error | None) -> tuple[str, str]:
    return (f"{error.rms:.3g}", f"{error.largest:.3g}") if error else ("-", "-")


def _bits(bits: int | None) -> str:
    return "-" if bits is None else f"{bits} bits"


def _row(row: ErrorRow) -> tuple[object, ...]:
    errors = *_cells(row.grid_error), *_cells(row.saturation_error)
    saturated = "-" if row.saturated is None else f"{row.saturated:.2%}"
    headroom = _bits(row.headroom_bits), _bits(row.worst_headroom_bits)
    return *_title(row), row.op, *errors, saturated, *headroom


def _bar(error: Error | None, longest: float) -> str:
    if error is None:
        return "-"
    length = round(_BAR * error.rms_steps / longest) if longest else 0
    return f"{'#' * length} {error.rms_steps:.3g}".lstrip()


def print_errors(rows: Sequence[ErrorRow]) -> None:
    print("\nEach layer's own error, in real units:\n")
    header = (">#", "layer", "op", ">grid RMS", ">grid max", ">saturation RMS", ">saturation max")
    print_table((*header, ">saturated", ">headroom", ">for any input"), map(_row, rows))
    if any(row.grid_error is None for row in rows):
        print("\nAn input that is given as codes has no error to measure; give it as floats.")
    errors = [error for row in rows for error in (row.grid_error, row.saturation_error) if error]
    longest = max((error.rms_steps for error in errors), default=0.0)
    print("\nRMS error in steps of the output's scale (even rounding gives 0.289):\n")
    bars = [
        (*_title(row), _bar(row.grid_error, longest), _bar(row.saturation_error, longest))
        for row in rows
    ]
    print_table((">#", "layer", "grid", "saturation"), bars)
