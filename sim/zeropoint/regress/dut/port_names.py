"""What a port's name says of its job."""

import re

from zeropoint.toolchain.hdl.ports import Port, Vector

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_CLOCK = re.compile(r"[a-z]?(clk|clock)[a-z]?|ck")
_RESET = re.compile(r"[a-z]?(rst|reset|rsn)(?P<low>n|b|l)?")
_LOW = re.compile(r"n|b|l|ni|bi|rbi|rsn|n(rst|reset)")


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def has_word(port: Port, pattern: str | re.Pattern[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in words(port.name))


def is_bit(port: Port) -> bool:
    return isinstance(port.type, Vector) and port.type.width == 1


def is_clock(port: Port) -> bool:
    return is_bit(port) and has_word(port, _CLOCK) and not has_word(port, "en|ena|enable|ce|gate")


def is_reset(port: Port) -> bool:
    return is_bit(port) and has_word(port, _RESET) and not has_word(port, "acc|sum|accum")


def is_active_low(port: Port) -> bool:
    resets = filter(None, map(_RESET.fullmatch, words(port.name)))
    return has_word(port, _LOW) or any(found["low"] for found in resets)
