"""Which operator of a file reads and writes which tensor: all that cutting a model needs."""

import difflib
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from zeropoint.errors import quoted
from zeropoint.model.tensor import Shape, UnsupportedError


class Port(NamedTuple):
    """An input. A free axis has its stored length in `shape`, or 0."""

    name: str
    shape: Shape
    free_axes: tuple[int, ...]
    type: str  # by NumPy's name, where it has one


class Wires(NamedTuple):
    """One operator's tensors. `effects` are the states that it writes."""

    type: str
    reads: Sequence[str]
    writes: Sequence[str]
    effects: Sequence[str] = ()


@dataclass(frozen=True)
class Wiring:
    """`operators` are in the file's order."""

    inputs: Sequence[Port]
    outputs: Sequence[str]
    operators: Sequence[Wires]

    def computed(self) -> list[str]:
        """The results that depend on the inputs, in the file's order."""
        found = dict.fromkeys(port.name for port in self.inputs)
        for wires in self.operators:
            if not found.keys().isdisjoint(wires.reads):
                found |= dict.fromkeys(wires.writes)
        return list(found)[len(self.inputs) :]

    def needed_for(self, ends: Sequence[str]) -> list[int]:
        """The operators that these tensors depend on, in this inference or through a state."""
        writers: dict[str, list[int]] = {}
        for index, wires in enumerate(self.operators):
            for name in (*wires.writes, *wires.effects):
                writers.setdefault(name, []).append(index)
        results = [name for wires in self.operators for name in wires.writes]
        for name in set(ends).difference(results):
            near = difflib.get_close_matches(name[:200], results[:2000], 3, 0.3)
            remedy = f"did you mean {' or '.join(map(quoted, near))}?" if near else "see the model"
            raise UnsupportedError(f"no operator writes {quoted(name)} (--until); {remedy}")
        needed, waiting = set[int](), list(ends)
        while waiting:
            for index in writers.pop(waiting.pop(), ()):
                needed.add(index)
                waiting += self.operators[index].reads
        return sorted(needed)

    def ends_before(self, refused: Set[int]) -> list[str]:
        """The tensors that end the longest part of the model without these operators."""
        lost: set[str] = set()
        count = None
        while count != len(lost):  # a state carries a loss back to earlier operators
            count = len(lost)
            for index, wires in enumerate(self.operators):
                if index in refused or not lost.isdisjoint(wires.reads):
                    lost.update(wires.writes, wires.effects)
        wanted = set(self.outputs)
        for index, wires in enumerate(self.operators):
            if index in refused or not lost.isdisjoint(wires.reads):
                wanted.update(wires.reads)
        return [name for name in self.computed() if name in wanted and name not in lost]
