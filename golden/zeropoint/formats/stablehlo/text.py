"""The text of an .mlir file: its parts, and what MLIR's parser must get in another spelling.

Every change keeps each operation on its line.
"""

import re

import webencodings

from zeropoint.model.tensor import UnsupportedError

# The bindings have their own `check` dialect, and read one of tosa.rescale's three spellings. With
# this prefix they take either for an unknown operation, and keep its attributes as they are.
FOREIGN = "foreign."

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_NAMES = r"%[\w$.#-]+(?:\s*,\s*%[\w$.#-]+)*"
_TYPE = r"(?:tensor<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>|![\w$.]+)"
_SETTINGS = r"(?:\s*,\s*\w+\s*=\s*[\w.+-]+)*"
_SPLIT = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_COMMENT = re.compile(rf"({_STRING})|//.*")
_LOCATION = re.compile(rf"{_STRING}|(?P<start>(?:^[ \t]*#[\w$.]+\s*=\s*)?(?<![\w@%.])loc\()", re.M)
_BRACKET = re.compile(rf"{_STRING}|[()]")
_GENERIC = re.compile(
    r'(?<!@)"(?P<name>check\.\w+|tosa\.rescale|tosa\.const)"\s*\((?P<operands>[^()]*)\)'
    r"\s*(?:<?\{(?P<attributes>[^{}]*)\}>?)?"
)
_RESCALE = re.compile(
    rf"(?P<name>tosa\.rescale)\s+(?P<operands>{_NAMES})\s*\{{(?P<attributes>[^{{}}]*)\}}"
)
_CHECK = re.compile(
    rf"(?<![@\w.\"])(?P<name>check\.\w+)\s*\(?\s*(?P<operands>{_NAMES})"
    rf"(?:\s*,\s*(?P<value>dense<[^<>]*>))?(?P<before>{_SETTINGS})\s*(?:\{{(?P<early>[^{{}}]*)\}})?"
    rf"\s*:\s*(?P<type>{_TYPE})(?:\s*,\s*{_TYPE})?(?P<after>{_SETTINGS})"
    rf"(?:\s*\{{(?P<late>[^{{}}]*)\}})?(?:\s*\)\s*:\s*{_TYPE})?"
)
_ROUNDING = re.compile(r'(rounding_mode\s*=\s*)(?:#tosa[.<]rounding_mode[< ]|")?(\w+)[>"]?')


def decode(source: bytes) -> str:
    return re.sub(r"\r\n?", "\n", webencodings.decode(source, "utf-8")[0])


def is_mlir(source: bytes) -> bool:
    return (
        re.search(r'^[ \t]*"?(module|builtin\.module|func\.func)\b', decode(source), re.M)
        is not None
    )


def split_parts(text: str) -> list[tuple[int, str]]:
    """Each part that holds more than comments, after the number of lines that come before it."""
    parts, lines_before = [], 0
    for part in _SPLIT.split(text):
        if (code := _COMMENT.sub(lambda found: found[1] or "", part)).strip():
            parts.append((lines_before, code))
        lines_before += part.count("\n")
    if not parts:
        raise UnsupportedError("holds only comments; give a StableHLO program")
    return parts


def _without_locations(text: str) -> str:
    """An operation's `loc(...)` would replace its line in this file."""
    kept, start = [], 0
    while found := _LOCATION.search(text, start):
        end, depth = found.end(), int(bool(found["start"]))
        while depth and (bracket := _BRACKET.search(text, end)):
            end, depth = bracket.end(), depth + {"(": 1, ")": -1}.get(bracket[0], 0)
        kept.append(text[start : found.start() if found["start"] and not depth else end])
        kept.append("\n" * text.count("\n", start + len(kept[-1]), end))
        start = end
    return "".join(kept) + text[start:]


def _spelled(found: re.Match[str], attributes: str, signature: str = "") -> str:
    attributes = _ROUNDING.sub(r'\1"\2"', attributes)
    new = f'"{FOREIGN}{found["name"]}"({found["operands"]}) {{{attributes}}}{signature}'
    return new + "\n" * (found[0].count("\n") - new.count("\n"))


def _generic_check(found: re.Match[str]) -> str:
    value = found["value"] and f"value = {found['value']} : {found['type']}"
    settings = (value, *map(found.group, ("before", "early", "after", "late")))
    attributes = ", ".join(filter(None, ((each or "").strip(", \t\n") for each in settings)))
    types = ", ".join([found["type"].replace("\n", " ")] * found["operands"].count("%"))
    return _spelled(found, attributes, f" : ({types}) -> ()")


def respell(text: str) -> str:
    text = _without_locations(text)
    for pattern in (_GENERIC, _RESCALE):
        text = pattern.sub(lambda found: _spelled(found, found["attributes"] or ""), text)
    return _CHECK.sub(_generic_check, text)
