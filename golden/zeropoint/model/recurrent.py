"""An LSTM's gates, which the host computes from the core's products, one time step at a time."""

from dataclasses import dataclass

import numpy as np

from zeropoint.model.operators import HostOperator
from zeropoint.model.tensor import Shape, Tensor, require

GATES = 4  # input, forget, cell and output, in that order
GATE_SCALE = 2.0**-12  # of the products, which are int16


@dataclass(frozen=True, eq=False, kw_only=True)
class LstmStep(HostOperator):
    """`input` is the cell state. A product has each gate's units, gate after gate."""

    from_inputs: Tensor  # [time, batch, product], of which this step takes `time`
    from_hidden: Tensor  # [batch, product]
    time: int

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.from_inputs, self.from_hidden

    @property
    def work(self) -> int:
        return self.from_hidden.size

    def check_types(self) -> None:
        require(all(each.dtype == np.int16 for each in self.operands), "its cell is not int16")

    def output_shape(self) -> Shape:
        return self.input.shape


@dataclass(frozen=True, eq=False, kw_only=True)
class LstmCell(LstmStep):
    """The next cell state: forget * cell + input * candidate."""

    clip: float = 0.0  # the largest magnitude, or 0 for none

    @property
    def macs(self) -> int:
        return 2 * self.output.size


class LstmHidden(LstmStep):
    """The next hidden state, from the next cell state: output * tanh(cell)."""

    @property
    def macs(self) -> int:
        return self.output.size
