"""Names that are unique within a module, and that need no escape."""

from collections.abc import Iterable
from functools import cache
from itertools import count

# Icarus has these keywords of its own.
_EXTENSIONS = ("bool", "wone", "wreal")


@cache
def _is_keyword(name: str) -> bool:
    """Of SystemVerilog, as which many tools read a `.v` file too."""
    from pyslang.syntax import SyntaxTree

    return name in _EXTENSIONS or bool(SyntaxTree.fromText(f"wire {name};").diagnostics)


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, wanted: str) -> str:
        """A keyword gets an underscore, and a name that is taken a number."""
        tries = (f"{wanted}_{n}" if n > 1 else wanted + "_" * _is_keyword(wanted) for n in count(1))
        self._taken.add(name := next(own for own in tries if own not in self._taken))
        return name
