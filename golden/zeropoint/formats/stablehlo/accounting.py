"""The attributes that no converter reads: each is harmless, flagged or refused."""

from zeropoint.errors import printable
from zeropoint.formats.notes import Notes
from zeropoint.formats.stablehlo.program import Operation

_HARMLESS = {
    "broadcast_sizes",  # the result's type says the same
    "precision_config",  # a wish for speed or accuracy, which the interpreter ignores too
    "result_accuracy",  # likewise
    "device",
    *("api_version", "backend_config", "has_side_effect"),  # of a check that is a custom_call
}


def account_for_operation(operation: Operation, notes: Notes) -> None:
    """Called after the converter, which has marked the attributes that it read."""
    for name, value in operation.attributes.items():
        # MLIR lets any pass drop an attribute that has a dialect's prefix or TensorFlow's.
        is_discardable = "." in name or name.startswith("_")
        if is_discardable or name in operation.read_attributes or name in _HARMLESS:
            continue
        if name == "algorithm":
            notes.flag(operation.origin, "its algorithm asks for a precision that is not applied")
        elif name != "compare_type":
            reason = f"it has the attribute {printable(name)}, which zeropoint does not know"
            notes.refuse(operation.origin, reason)
        elif "TOTALORDER" in str(value):  # any other follows from the operands' type
            notes.flag(operation.origin, "its compare_type TOTALORDER is taken as FLOAT")
