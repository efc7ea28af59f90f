"""Numbers as simulators and logic analysers print them."""

import re

from zeropoint.trace.readers.source import Radix
from zeropoint.trace.words import Value

DIGIT_BITS = {Radix.HEX: 4, Radix.OCTAL: 3, Radix.BINARY: 1}
DECIMAL = (Radix.SIGNED, Radix.UNSIGNED)
_BASE_LETTERS = {"h": Radix.HEX, "b": Radix.BINARY, "o": Radix.OCTAL, "d": Radix.UNSIGNED}
_DIGITS = {
    Radix.HEX: re.compile(r"[0-9a-f]+"),
    Radix.OCTAL: re.compile(r"[0-7]+"),
    Radix.BINARY: re.compile(r"[01]+"),
}
_UNKNOWN_DIGITS = "xzu?"
_LITERAL = re.compile(r"(\d*)'s?([hbod])([0-9a-fxz?]+)")
_DECIMAL = re.compile(r"([+-]?[0-9]{1,1300})(?:\.([0-9]{1,30}))?(?:e\+?([0-9]{1,2}))?")
_BY_SPREADSHEET = re.compile(r"[+-]?[\d.,' ]+(e[+-]\d+)?|\d+[-/]\w+([-/]\d+)?|true|false|#+")
_NUMBER_LIKE = re.compile(
    r"[+-]?[0-9][0-9_.,]*(e[+-]\d+)?\s*([fpnum]?s)?|(0x)?[0-9a-fxzu?_]+|\d*'s?[hbod][0-9a-fxz?_]+"
)


def normalised(cell: str) -> str:
    """A spreadsheet keeps ="01e3" as text."""
    return cell.strip('="').lower().replace("_", "").replace("\N{MINUS SIGN}", "-")


def is_number_like(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell.strip('="').lower().replace("\N{MINUS SIGN}", "-")))


def is_unknown(cell: str) -> bool:
    return bool(cell) and not cell.strip(_UNKNOWN_DIGITS)


def own_radix(cell: str) -> tuple[Radix | None, str]:
    """The radix that a value states itself, as 0x1f and 8'h1f do, and its digits."""
    if cell.startswith("0x") and cell[2:]:
        return Radix.HEX, cell[2:]
    if "'" in cell and (literal := _LITERAL.fullmatch(cell)):
        return _BASE_LETTERS[literal[2]], literal[3]
    return None, cell


def parse(digits: str, radix: Radix, width: int) -> Value:
    """The bits of a value. A `ValueError` says what is wrong with it."""
    if is_unknown(digits):
        return "x" * width
    if radix in DECIMAL:
        number = _decimal(digits, radix)
    elif _DIGITS[radix].fullmatch(digits):
        number = int(digits, 1 << DIGIT_BITS[radix])
    else:
        return _with_unknown_digits(digits, radix, width)
    if not -(1 << width - 1) <= number < 1 << width:
        raise ValueError(f"does not fit {width} bits as {radix}; check --radix and --lanes")
    return number & (1 << width) - 1


def decimal_bits(digits: str, radix: Radix) -> int:
    """The least width for a value. One that is no number is refused later, with its line."""
    try:
        number = _decimal(digits, radix)
    except ValueError:
        return 1
    return max(number, ~number).bit_length() + (radix == Radix.SIGNED)


def whole(digits: str) -> int | None:
    """Also as a spreadsheet or NumPy writes it, unless it may have lost digits or be 1.000."""
    if not (found := _DECIMAL.fullmatch(normalised(digits))):
        return None
    fraction, exponent = found[2] or "", int(found[3] or 0)
    if (
        exponent > len(fraction)
        or fraction[exponent:].strip("0")
        or (fraction, exponent) == ("000", 0)
    ):
        return None
    return int(found[1] + fraction[:exponent])


def _decimal(digits: str, radix: Radix) -> int:
    if (number := whole(digits)) is None:
        raise _not_a_number(digits, radix)
    if number < 0 and radix == Radix.UNSIGNED:
        raise ValueError("is negative, and so not unsigned; check --radix")
    return number


def _with_unknown_digits(digits: str, radix: Radix, width: int) -> str:
    if not _DIGITS[radix].fullmatch(re.sub(f"[{_UNKNOWN_DIGITS}]", "0", digits)):
        raise _not_a_number(digits, radix)
    size = DIGIT_BITS[radix]
    bits = "".join("x" * size if d in _UNKNOWN_DIGITS else f"{int(d, 16):0{size}b}" for d in digits)
    if "1" in bits[:-width]:
        raise ValueError(f"does not fit {width} bits as {radix}; check --radix and --lanes")
    return bits.rjust(width, "x" if bits[0] == "x" else "0")[-width:]


def _not_a_number(digits: str, radix: Radix) -> ValueError:
    if not digits:
        return ValueError("is empty; export the trace again")
    if _BY_SPREADSHEET.fullmatch(digits) and not digits.lstrip("+-").isdigit():
        return ValueError(
            f"is no whole {radix} number, and a spreadsheet may have rewritten it; "
            "use the original file, or import the column as text"
        )
    return ValueError(f"is no {radix} number; check --radix, or correct the line")
