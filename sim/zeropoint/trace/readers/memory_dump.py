"""What `$writememh`, `$writememb` and ModelSim's `mem save` write. The address is the cycle."""

import re
from itertools import pairwise

from zeropoint.errors import quoted
from zeropoint.trace.readers.numbers import is_number_like
from zeropoint.trace.readers.source import Radix
from zeropoint.trace.readers.table import Column, Labels, Table
from zeropoint.trace.readers.text import Document, Line, numbered

_SUFFIXES = (".hex", ".mem", ".memh", ".memb", ".vmem", ".vmh", ".mti")
_SIGNS = re.compile(
    r"^\s*(@[0-9a-f]|// 0x[0-9a-f]{8}\s*$|//.*\bformat\s*=\s*(mti|hex|bin))", re.I | re.M
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
_MODELSIM_RADIX = {
    "h": Radix.HEX,
    "b": Radix.BINARY,
    "s": Radix.BINARY,  # "symbolic"
    "o": Radix.OCTAL,
    "d": Radix.SIGNED,
    "u": Radix.UNSIGNED,
}
_MOST_MISSING = 1 << 20


def without_comments(document: Document) -> list[Line]:
    def blank(comment: re.Match[str]) -> str:
        if comment[0].startswith("/*") and not comment[1]:
            line = document.text.count("\n", 0, comment.start()) + 1
            raise document.error(
                line, "this comment never ends, so the file is cut off; write it again"
            )
        return " " + "\n" * comment[0].count("\n")

    return numbered(_COMMENT.sub(blank, document.text))


def _setting(document: Document, name: str) -> str | None:
    found = re.search(rf"^\s*//.*\b{name}\s*=\s*(\w)", document.text[:4096], re.I | re.M)
    return found[1].lower() if found else None


def _words(document: Document) -> dict[int, tuple[int, str]]:
    """For each address, the line and the word."""
    row_base = 10 if _setting(document, "addressradix") == "d" else 16
    words: dict[int, tuple[int, str]] = {}
    address = 0
    for line, text in without_comments(document):
        for token in text.replace(":", ": ").split():
            if token.startswith("@") or token.endswith(":"):
                try:
                    address = int(token.strip("@:"), 16 if token[0] == "@" else row_base)
                except ValueError:
                    raise document.error(
                        line, f"{quoted(token)} is no address; correct the line"
                    ) from None
            elif address in words and not is_number_like(words[address][1]):
                earlier, word = words[address]
                raise document.error(
                    earlier, f"{quoted(word)} is no word and no comment; remove it"
                )
            elif address in words:
                raise document.error(
                    line,
                    f"gives address {address:#x} again, after line {words[address][0]}; "
                    "write the memory once",
                )
            else:
                words[address] = (line, token)
                address += 1
    return words


def _stated_radix(document: Document, cells: list[str], asked: Radix | None) -> Radix | None:
    """`$writememb` writes the same form as `$writememh`, so words of 0 and 1 could be either."""
    if letter := _setting(document, "dataradix"):
        return _MODELSIM_RADIX.get(letter)
    if asked or not re.search("[2-9a-f]", "".join(cells), re.IGNORECASE):
        return None
    return None if any(cell.startswith("-") for cell in cells) else Radix.HEX


def read_memory_dump(document: Document, radix: Radix | None) -> Table | None:
    if document.path.suffix.lower() not in _SUFFIXES and not _SIGNS.search(document.text):
        return None
    words = _words(document)
    given = sorted(words)
    for before, address in pairwise(given):
        if address - given[0] > len(given) + _MOST_MISSING:
            raise document.error(
                words[address][0],
                f"jumps from address {before:#x} to {address:#x}; write only the tensor's words",
            )
    addresses = range(given[0], given[-1] + 1) if given else range(0)
    lines: list[int] = []
    cells: list[str] = []
    for address in addresses:  # one that was left out holds X, as after `$readmemh`
        line, cell = words.get(address) or (lines[-1], "x" * len(cells[-1]))
        lines.append(line)
        cells.append(cell)
    column = Column("data", cells, radix=_stated_radix(document, cells, radix))
    return Table(document, "memory dump", [column], Labels(lines, addresses), radix)
