"""Warnings about a model, with each kind said once."""

import re
from collections.abc import Iterable

_SUBJECT = re.compile(r'tensor ".*?" (?=\w)|(operator|line) \d+ \(.*?\): ')
_LISTED = 8


def said_once(warnings: Iterable[str]) -> tuple[str, ...]:
    """Warnings that differ only in their tensor or operator become the first, and a count."""
    kinds: dict[str, list[str]] = {}
    for warning in dict.fromkeys(warnings):
        subject = _SUBJECT.match(warning)
        kinds.setdefault(warning[subject.end() if subject else 0 :], []).append(warning)
    return tuple(first + _others(rest) for first, *rest in kinds.values())


def _others(warnings: list[str]) -> str:
    if not warnings:
        return ""
    noun = warnings[0].split()[0] + "s" * (len(warnings) > 1)
    if noun.startswith("tensor") or len(warnings) > _LISTED:
        return f" (likewise {len(warnings):,} more {noun})"
    return f" (likewise {noun} {', '.join(warning.split()[1] for warning in warnings)})"
