"""State: values that last from one inference to the next."""

from dataclasses import dataclass, replace

from zeropoint.model.movement import Copy
from zeropoint.model.operators import Origin
from zeropoint.model.tensor import Array, Tensor


@dataclass(frozen=True, eq=False)
class State:
    """`before` and `after` share their memory.

    So only one `Copy` reads `before`, and only one writes `after`, behind all other operators.
    """

    before: Tensor
    after: Tensor
    initial: Array


@dataclass
class Variable:
    """A state while its model is imported. `value` is the tensor that it holds by now."""

    state: State
    read: Copy
    value: Tensor
    writer: Origin

    @classmethod
    def first_read(cls, origin: Origin, value: Tensor, initial: Array) -> "Variable":
        before, after = (replace(value, name=f"{value.name} ({n})") for n in ("before", "after"))
        read = Copy(origin=origin, input=before, output=value)
        return cls(State(before, after, initial), read, value, origin)

    def write_back(self) -> Copy:
        return Copy(origin=self.writer, input=self.value, output=self.state.after)
