"""From an .mlir file to one graph for each of its programs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from zeropoint.formats.imported import COUNT_LIMIT, Imported, Part, refused
from zeropoint.formats.notes import Notes
from zeropoint.formats.stablehlo.accounting import account_for_operation
from zeropoint.formats.stablehlo.broadcasts import with_plain_broadcasts
from zeropoint.formats.stablehlo.builder import Builder
from zeropoint.formats.stablehlo.casts import as_tensor, typed
from zeropoint.formats.stablehlo.converters import CONVERTERS
from zeropoint.formats.stablehlo.expectations import check_name, read_check
from zeropoint.formats.stablehlo.node import Node
from zeropoint.formats.stablehlo.parsing import parse_parts
from zeropoint.formats.stablehlo.program import Function, Operation, Value
from zeropoint.formats.stablehlo.softmax import with_softmaxes
from zeropoint.formats.stablehlo.text import decode, split_parts
from zeropoint.formats.stablehlo.values import Result
from zeropoint.model.checks import Check
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Tensor, UnsupportedError, require

_CALLEES = {"func.call": "callee", "stablehlo.composite": "decomposition"}
_CALL_DEPTH = 50


def _callee(operation: Operation) -> str | None:
    return operation.attribute(_CALLEES[operation.name]) if operation.name in _CALLEES else None


def _inlined(entry: Function, functions: Mapping[str, Function]) -> list[Operation]:
    operations: list[Operation] = []
    visits = iter(range(COUNT_LIMIT))

    def inline(function: Function, arguments: Sequence[Value], depth: int) -> Sequence[Value]:
        renamed = dict(zip(function.arguments, arguments, strict=True))
        for operation in function.operations:
            require(
                next(visits, None) is not None and depth < _CALL_DEPTH,
                f"{operation.origin}: the calls never end, or come to more than "
                f"{COUNT_LIMIT:,} operations; use a smaller program",
            )
            results: Sequence[Value] = tuple(map(renamed.__getitem__, operation.operands))
            if (callee := functions.get(_callee(operation) or "")) is not None:
                results = inline(callee, results, depth + 1)
            elif operation.name == "func.return" and depth:
                return results
            elif operation.name != "stablehlo.optimization_barrier":
                operands, results = tuple(results), tuple(map(replace, operation.results))
                operations.append(replace(operation, operands=operands, results=results))
            renamed.update(zip(operation.results, results, strict=True))
        return ()

    inline(entry, entry.arguments, 0)
    return operations


class _Import:
    """A value that is missing from `_results` comes from an operation that was refused."""

    def __init__(self, function: Function) -> None:
        self._builder = Builder(folds=bool(function.arguments))
        self._results: dict[Value, Result] = {}
        self._verdicts: set[Value] = set()
        self._notes = Notes()
        self._converted: list[Operation] = []
        self._checks: list[Check] = []
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        for argument in function.arguments:
            try:
                tensor = argument.type.tensor(argument.origin.name)
                require(tensor.is_float or tensor.quantization, f"it is {tensor.dtype}")
                self._results[argument] = tensor
                self._inputs.append(tensor)
            except UnsupportedError as error:
                self._notes.leave_out(argument.origin, str(error))

    def convert(self, operation: Operation) -> None:
        try:
            self._convert(operation)
        except UnsupportedError as error:
            self._notes.leave_out(operation.origin, str(error))
        except RecursionError:
            reason = "it ends a chain of too many operations that no uniform_quantize breaks"
            self._notes.leave_out(operation.origin, reason)
        # Codes of the declared type stand in for a missing result, so that its readers are checked.
        for value in operation.results:
            if value not in self._results and value.type.is_quantized:
                with suppress(UnsupportedError):
                    self._results[value] = value.type.tensor(value.origin.name)

    def _convert(self, operation: Operation) -> None:
        check, returns = check_name(operation), operation.name == "func.return"
        require(check or returns or operation.name in CONVERTERS, "zeropoint has no such operator")
        if check:
            self._verdicts.update(operation.results)
        if returns:
            values = (value for value in operation.operands if value not in self._verdicts)
            operation = replace(operation, operands=tuple(values))
        require(self._verdicts.isdisjoint(operation.operands), "it uses the result of a check")
        if not all(operand in self._results for operand in operation.operands):
            return
        node = Node(
            operation, [self._results[value] for value in operation.operands], self._builder
        )
        if check:
            self._checks.append(read_check(node, check))
        elif returns:
            tensors = (as_tensor(node, index) for index in range(len(node.operands)))
            self._outputs = [self._builder.as_output(node.origin, tensor) for tensor in tensors]
        else:
            require(len(operation.results) == 1, f"it has {len(operation.results)} results")
            node.type.tensor(node.origin.name)
            self._results[operation.results[0]] = typed(node, CONVERTERS[operation.name](node))
        self._converted.append(operation)

    def finish(self, function: Function) -> Imported:
        notes = self._notes
        notes.warnings += dict.fromkeys(self._builder.warnings)
        sides = (tensor for check in self._checks for tensor in (check.actual, check.expected))
        checked = dict.fromkeys(t for t in sides if t.data is None and t not in self._outputs)
        outputs = (*self._outputs, *checked)
        if not (outputs or notes.has_gaps):
            notes.leave_out(function.origin, "it returns and checks nothing that it computes")
        for operation in self._converted:
            account_for_operation(operation, notes)
        if notes.has_gaps:
            return refused(list(self._builder.writers.values()), notes)
        graph = Graph(tuple(self._inputs), outputs, self._builder.operators_for(outputs))
        return Imported(
            graph,
            notes.refusals,
            tuple(notes.warnings),
            checks=tuple(self._checks),
            caveats=tuple(notes.caveats),
            remainder=refused(graph.operators, notes).remainder if notes.reasons else None,
        )


def _part(entry: Function, functions: Mapping[str, Function]) -> Part:
    operations = _inlined(entry, functions)
    values = [*entry.arguments, *(value for each in operations for value in each.results)]
    has_checks = any(map(check_name, operations))
    is_rescaled = any(operation.name == "tosa.rescale" for operation in operations)
    if not (is_rescaled or any(value.type.is_quantized for value in values)):
        return Part(entry.origin, None, has_checks)
    conversion = _Import(entry)
    for operation in with_softmaxes(list(with_plain_broadcasts(operations))):
        conversion.convert(operation)
    return Part(entry.origin, conversion.finish(entry), has_checks)


def _entries(functions: Sequence[Function]) -> Iterator[Function]:
    """`main`, and each other that nothing calls. Beside `main`, one has to check something."""
    called = {_callee(operation) for function in functions for operation in function.operations}
    has_main = any(function.origin.name == "main" for function in functions)
    for function in functions:
        stands_alone = function.is_public and function.origin.name not in called
        counts = not has_main or any(map(check_name, function.operations))
        if function.origin.name == "main" or (stands_alone and counts):
            yield function


def import_stablehlo(source: bytes) -> list[Part]:
    parts = []
    for functions in parse_parts(split_parts(decode(source))):
        by_name = {function.origin.name: function for function in functions}
        parts += [_part(entry, by_name) for entry in _entries(functions)]
    require(parts, "has no public function; give a StableHLO program with a func.func @main")
    return parts
