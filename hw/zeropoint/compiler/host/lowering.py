"""A program's host operators as steps, with a place for each tensor that those keep."""

from collections.abc import Mapping, Sequence

import numpy as np

from zeropoint.compiler.host import conversions
from zeropoint.compiler.host.calls import calls_of
from zeropoint.compiler.host.tables import Table, look_up, tables_of
from zeropoint.isa.commands import aligned
from zeropoint.model.layers import Subgraph
from zeropoint.model.match import Match
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Operator, Softmax
from zeropoint.model.tensor import Tensor, UnsupportedError
from zeropoint.program.host_code import HostCode, Step
from zeropoint.program.memory_map import region_offsets
from zeropoint.program.program import Program


class NoKernelError(Exception):
    """Python can run the operator, and the C driver cannot."""

    def __init__(self, operator: Operator, reason: str) -> None:
        super().__init__(reason)
        self.origin = operator.origin


def lower_host(program: Program) -> HostCode:
    graph, offsets = program.model.graph, dict(program.offsets)
    _, end = region_offsets(program.region_sizes)

    def place(tensor: Tensor) -> int:
        nonlocal end
        if tensor not in offsets:
            offsets[tensor], end = end, end + aligned(tensor.nbytes)
        return offsets[tensor]

    for tensor in graph.inputs:
        place(tensor)
    for state in graph.states:
        offsets[state.after] = place(state.before)
    rewritten = {tensor for state in graph.states for tensor in (state.before, state.after)}
    segments = []
    for subgraph in (segment.subgraph for segment in program.segments):
        steps = _steps(subgraph, program.match, rewritten) if subgraph.on_host else []
        kept = rewritten | set(graph.inputs)
        for step in reversed(steps):  # so that a result is written where the core reads it
            if _renames(step, kept) and step.operator.output in offsets:
                offsets.setdefault(step.operator.input, offsets[step.operator.output])
        needed = []
        for step in steps:
            if _renames(step, kept):
                source = place(step.operator.input)
                if offsets.setdefault(step.operator.output, source) == source:
                    continue
            for argument in step.call.arguments:
                if isinstance(argument, Tensor) and argument.data is None:
                    place(argument)
            needed.append(step)
        segments.append(needed)
    return HostCode(segments, offsets, end)


def _renames(step: Step, kept: set[Tensor]) -> bool:
    """Whether its input and output can be the same bytes. Those of `kept` are no other's."""
    given, output = step.operator.input, step.operator.output
    copies = isinstance(step.operator, Reshape) and step.call.kernel == "zp_copy"
    return copies and given.data is None and not kept & {given, output}


def _steps(subgraph: Subgraph, match: Match, rewritten: set[Tensor]) -> list[Step]:
    """From the end, so that an operator whose result only tables need has no step."""
    tables = tables_of(subgraph.operators, match, rewritten)
    read = {operand for operator in subgraph.operators for operand in operator.operands}
    needed, steps = {*subgraph.outputs, *rewritten}, list[Step]()
    for operator in reversed(subgraph.operators):
        if operator.output in needed or operator.output not in read:
            try:
                own = _steps_of(operator, match, tables)
            except UnsupportedError as error:
                raise NoKernelError(operator, str(error)) from None
            needed |= {a for step in own for a in step.call.arguments if isinstance(a, Tensor)}
            steps += reversed(own)
    return steps[::-1]


def _steps_of(operator: Operator, match: Match, tables: Mapping[Tensor, Table]) -> Sequence[Step]:
    if table := tables.get(operator.output):
        return [Step(table.operator, look_up(table, operator.output))]
    given = tables.get(operator.input)
    if isinstance(operator, Softmax) and given and operator.output.is_float:
        reals = given.values.astype(np.float64)
        if call := conversions.softmax_of_table(operator, given.codes, reals):
            return [Step(operator, call)]
    return [Step(operator, call) for call in calls_of(operator, match)]
