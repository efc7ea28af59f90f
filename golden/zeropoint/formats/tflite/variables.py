"""TFLite's resource variables and variable tensors, which become the graph's states."""

import math

from zeropoint.errors import quoted
from zeropoint.formats.notes import Notes
from zeropoint.formats.tflite.accounting import account_for_operator
from zeropoint.formats.tflite.flatbuffer import RawModel
from zeropoint.formats.tflite.lstm import LSTM, unroll_lstm
from zeropoint.formats.tflite.node import Node, Tensors
from zeropoint.formats.tflite.svdf import SVDF, convert_svdf
from zeropoint.model.movement import Copy
from zeropoint.model.operators import Operator, Origin
from zeropoint.model.state import Variable
from zeropoint.model.tensor import Tensor, require, show_shape

VARIABLE_OPERATORS = ("ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE", LSTM, SVDF)
_Name = tuple[bytes, bytes]  # container and shared name


class Variables:
    """Follows what each variable holds, operator by operator."""

    def __init__(self, raw: RawModel, notes: Notes) -> None:
        self._raw, self._notes = raw, notes
        self._handles: dict[tuple[Tensors, int], _Name] = {}
        self._initial: dict[_Name, Tensor] = {}
        self._assigned: dict[_Name, tuple[Tensor, Origin]] = {}  # in this inference
        self._kept: dict[_Name, Variable] = {}  # read before they are assigned
        self._cells: list[Variable] = []
        self.called: set[int] = set()  # the subgraphs that give the initial values

    def convert(self, node: Node) -> list[Operator]:
        if node.raw.type in (LSTM, SVDF):
            operators, cells = (unroll_lstm if node.raw.type == LSTM else convert_svdf)(node)
            self._cells += cells
            return operators
        if node.raw.type == "CALL_ONCE":
            self._initialize(node)
        elif node.raw.type == "VAR_HANDLE":
            self._add_handle(node)
        elif node.raw.type == "ASSIGN_VARIABLE":
            self._assigned[self._name(node)] = node.input(1), node.origin
        else:
            return [self._read(node)]
        return []

    def kept(self) -> list[Variable]:
        """Call it after the last operator."""
        for name, variable in self._kept.items():
            value, writer = self._assigned[name]
            if (value.shape, value.dtype) == (variable.value.shape, variable.value.dtype):
                variable.value, variable.writer = value, writer
            else:
                self._notes.leave_out(writer, "it changes its variable's shape or type")
        return [*self._kept.values(), *self._cells]

    def _add_handle(self, node: Node) -> None:
        require(len(node.raw.outputs) == 1, "it needs one output")
        name = node.option("Container", b"") or b"", node.option("SharedName")
        self._handles[node.tensors, node.raw.outputs[0]] = name

    def _name(self, node: Node) -> _Name:
        node.read_inputs.add(0)
        handle = (node.tensors, node.raw.inputs[0] if node.raw.inputs else -1)
        require(handle in self._handles, "its first input does not come from a VAR_HANDLE")
        return self._handles[handle]

    def _initialize(self, node: Node) -> None:
        number = node.option("InitSubgraphIndex")
        require(0 < number <= len(self._raw.other_subgraphs), f"there is no subgraph {number}")
        require(not self._assigned, "it follows the use of a variable")
        self.called.add(number)
        subgraph = self._raw.other_subgraphs[number - 1]
        tensors = Tensors(subgraph.tensors, self._notes)
        for operator in subgraph.operators:
            inner = Node(node.origin, operator, tensors)
            if operator.type == "VAR_HANDLE":
                self._add_handle(inner)
            else:
                is_plain = operator.type == "ASSIGN_VARIABLE" and inner.input(1).data is not None
                require(is_plain, f"its subgraph has {operator.type}, not only constants to assign")
                self._initial[self._name(inner)] = inner.input(1)
            account_for_operator(inner)

    def _read(self, node: Node) -> Copy:
        name = self._name(node)
        if name in self._assigned:
            value = self._assigned[name][0]
            return Copy(origin=node.origin, input=value, output=node.resized_output(value.shape))
        label = quoted(name[1].decode(errors="replace"))
        require(name in self._initial, f"no CALL_ONCE gives its variable {label} an initial value")
        initial, output = self._initial[name], node.output
        require(
            initial.dtype == output.dtype and initial.size == math.prod(output.shape),
            f"its variable {label} starts as {initial.dtype} {show_shape(initial.shape)}",
        )
        variable = Variable.first_read(node.origin, output, initial.constant.reshape(output.shape))
        self._kept[name], self._assigned[name] = variable, (output, node.origin)
        return variable.read
