"""From one part's text to plain data, through the MLIR bindings of iree-base-compiler."""

import functools
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from iree.compiler import ir

from zeropoint.errors import printable
from zeropoint.forking import map_forked
from zeropoint.formats.stablehlo.program import (
    TENSOR_TYPE,
    Function,
    InvalidTypeError,
    Operation,
    Type,
    Value,
    read_type,
)
from zeropoint.formats.stablehlo.text import FOREIGN, respell
from zeropoint.model.operators import Line
from zeropoint.model.tensor import UnsupportedError, check_shape

_CONVERSIONS = ("stablehlo.uniform_quantize", "stablehlo.uniform_dequantize")


def _dense(attribute: Any) -> Any:
    stored = read_type(str(attribute.type))
    try:
        dtype = stored.tensor("constant").dtype
        check_shape("the constant", stored.shape, dtype)
        if dtype.kind == "b":
            return np.reshape(list(ir.DenseIntElementsAttr(attribute)), stored.shape)
        return np.array(attribute).astype(dtype)
    except UnsupportedError as error:
        return error


def _attribute(attributes: Any, name: str) -> Any:
    """An attribute that cannot be read becomes the error, which counts only if it is used."""
    try:
        attribute = attributes[name]
    except TypeError:
        return UnsupportedError(f"its {printable(name)} holds neither integers nor real numbers")
    if isinstance(attribute, ir.DenseElementsAttr):
        return [] if 0 in attribute.type.shape and attribute.type.rank == 2 else _dense(attribute)
    if isinstance(attribute, ir.DenseResourceElementsAttr):
        return UnsupportedError("its values are a dense_resource, where only dense<...> is read")
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.FlatSymbolRefAttr):
        return attribute.value
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="replace")
    if type(attribute).__name__.endswith("ArrayAttr") and not isinstance(attribute, ir.ArrayAttr):
        return list(attribute)
    return str(attribute)


class _Reader:
    def __init__(self, text: str, lines_before: int) -> None:
        self._text, self._lines, self._lines_before = text, text.split("\n"), lines_before
        self._values: dict[Any, Value] = {}
        self._read_type = functools.cache(read_type)

    def _place(self, location: Any) -> tuple[int, int]:
        found = re.search(r":(\d+):(\d+)", str(location))
        return (int(found[1]), int(found[2])) if found else (1, 1)

    def _error(self, line: int, problem: str, remedy: str) -> UnsupportedError:
        return UnsupportedError(f"line {self._lines_before + line}: {problem}; {remedy}")

    def _type(self, text: str, line: int) -> Type:
        try:
            return self._read_type(text)
        except InvalidTypeError as error:
            raise self._error(line, str(error), "correct that quantized type") from None

    def _define(self, value: Any, origin: Line) -> Value:
        line = origin.index - self._lines_before
        self._values[value] = Value(origin, self._type(str(value.type), line))
        return self._values[value]

    def _argument(self, argument: Any) -> Value:
        line, column = self._place(argument.location)
        name = re.match(r"%([\w$.-]+)", self._lines[line - 1][column - 1 :])
        own = name[1] if name else f"arg{argument.arg_number}"
        return self._define(argument, Line(self._lines_before + line, "argument", own))

    def _operation(self, operation: Any) -> Operation:
        line, column = self._place(operation.location)
        name = re.search(r"(%[\w$.-]+)(:\d+)?\s*=\s*$", self._lines[line - 1][: column - 1][-200:])
        kind = operation.name.removeprefix(FOREIGN)
        origin = Line(self._lines_before + line, kind, name[1] if name else "")
        if any(operand not in self._values for operand in operation.operands):
            raise self._error(line, "it uses a value of a later line", "put that line first")
        return Operation(
            origin,
            tuple(self._values[operand] for operand in operation.operands),
            tuple(self._define(result, origin) for result in operation.results),
            {name: _attribute(operation.attributes, name) for name in operation.attributes},
            _reducer(operation),
        )

    def _function(self, function: Any) -> Function:
        attributes, (block, *_) = function.attributes, function.regions[0].blocks
        line = self._lines_before + self._place(function.location)[0]
        return Function(
            Line(line, "func.func", _attribute(attributes, "sym_name")),
            "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public",
            tuple(map(self._argument, block.arguments)),
            tuple(self._operation(view.operation) for view in block.operations),
        )

    def functions(self, module: Any) -> list[Function]:
        found = []
        for operation in (view.operation for view in module.regions[0].blocks[0].operations):
            if operation.name == "builtin.module":
                found += self.functions(operation)
            elif operation.name == "func.func" and len(operation.regions[0].blocks):
                found.append(self._function(operation))
        return found

    def check_types(self) -> None:
        """MLIR lets some bad quantized types pass, and answers others with a list of all types."""
        for number, text in enumerate(self._lines, 1):
            for found in TENSOR_TYPE.finditer(text):
                with suppress(ValueError):
                    self._type(found[0], number)

    def explain(self, error: Any) -> UnsupportedError:
        first, *_ = error.error_diagnostics
        line, message = self._place(first.location)[0], first.message.replace(FOREIGN, "")
        if unknown := re.match(
            r"(?:custom op|unregistered operation) '([^']*)' (is unk|found)", message
        ):
            problem = f"{printable(unknown[1])} is not a known operation"
            return self._error(line, problem, "replace it with what docs/operators.md lists")
        message = re.sub(r"must be .{100,}, but got", "cannot have the type", message)
        problem = f"not valid StableHLO: {printable(message, 300)}"
        return self._error(line, problem, "correct that line, or write the file again")


def _reducer(operation: Any) -> str | None:
    if len(operation.regions) != 1 or len(operation.regions[0].blocks) != 1:
        return None
    block = operation.regions[0].blocks[0]
    roots = {argument: argument for argument in block.arguments}
    steps = []
    for step in (view.operation for view in block.operations):
        operands = [roots.get(operand, operand) for operand in step.operands]
        if step.name in _CONVERSIONS:
            roots[step.results[0]] = operands[0]
        else:
            steps.append((step, operands))
    if len(steps) != 2 or len(block.arguments) != 2:
        return None
    (step, operands), (_, returned) = steps
    is_direct = set(operands) == set(block.arguments) and returned == list(step.results)
    return str(step.name) if is_direct else None


@functools.cache
def _context() -> Any:
    context = ir.Context()
    context.allow_unregistered_dialects = True
    context.enable_multithreading(False)
    return context


def _parse_part(text: str, lines_before: int) -> list[Function]:
    text = respell(text)
    reader = _Reader(text, lines_before)
    reader.check_types()
    try:
        module = ir.Module.parse(text, _context())
    except ir.MLIRError as error:
        raise reader.explain(error) from None
    return reader.functions(module.operation)


def parse_parts(parts: Sequence[tuple[int, str]]) -> list[list[Function]]:
    """In a child process, because MLIR answers some bad programs by aborting."""
    _context()
    parsed: list[list[Function]] = []
    try:
        parsed.extend(map_forked(lambda part: _parse_part(part[1], part[0]), parts))
    except ChildProcessError:
        line = parts[len(parsed)][0] + 1
        raise UnsupportedError(
            f"MLIR's parser stopped on the program that starts at line {line}; "
            "look there for a huge number, or for brackets that never close"
        ) from None
    return parsed
