"""The host's tensors that depend on one code each. Any run of such operators is one look-up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zeropoint.golden import rules
from zeropoint.golden.floats import dequantize
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.model.movement import Reshape
from zeropoint.model.passes.channels import varying_axes
from zeropoint.model.tensor import CODE_TYPES, Array, Tensor, all_codes
from zeropoint.program.host_code import Call


class Table(NamedTuple):
    codes: Tensor
    values: Array  # for each of `all_codes`
    operator: ops.Operator  # the last that computed them


def tables_of(
    operators: Sequence[ops.Operator], match: Match, rewritten: set[Tensor]
) -> dict[Tensor, Table]:
    """A tensor in `rewritten` may be gone by the time of a later operator."""
    tables: dict[Tensor, Table] = {}
    for operator in operators:
        computed = [
            tensor for tensor in operator.operands if tensor.data is None or tensor.size > 1
        ]
        given = {t: tables[t] for t in computed if t in tables and tables[t].codes not in rewritten}
        if len(given) < len(set(computed)) or not computed:
            reads_codes = isinstance(operator, ops.Dequantize | ops.Requantize | host.Cast)
            if not reads_codes or operator.input.dtype not in CODE_TYPES:
                continue
            given = {
                operator.input: Table(operator.input, all_codes(operator.input.dtype), operator)
            }
        codes, *others = {table.codes for table in given.values()}
        if others or any(tensor.size != operator.output.size for tensor in given):
            continue
        operands = [
            given[t].values if t in given else t.constant.ravel() for t in operator.operands
        ]
        if (values := _values(operator, operands, match)) is not None:
            last = given[operator.input].operator if isinstance(operator, Reshape) else operator
            tables[operator.output] = Table(codes, values.astype(operator.output.dtype), last)
    return tables


def _has_one_step(tensor: Tensor) -> bool:
    return tensor.has_one_scale and tensor.scale != 0


def _values(operator: ops.Operator, operands: Sequence[Array], match: Match) -> Array | None:
    given, output = operator.input, operator.output
    if isinstance(operator, Reshape):
        return operands[0] if given.dtype == output.dtype else None
    if isinstance(operator, host.Arithmetic) and operator.divides_integers:
        return None  # it can fail
    if isinstance(operator, host.FloatFunction | host.Arithmetic | host.Cast | host.Compare):
        return operator.compute(operands)
    if isinstance(operator, ops.Quantize):
        has_codes = output.dtype in CODE_TYPES and _has_one_step(output)
        return rules.quantize(operands[0], output, match) if has_codes else None
    if not isinstance(operator, ops.Dequantize | ops.Requantize):
        return None
    if given.dtype not in CODE_TYPES or not _has_one_step(given) or varying_axes(operator):
        return None
    if isinstance(operator, ops.Dequantize):
        return dequantize(operands[0], given)
    if not _has_one_step(output):
        return None
    table = np.clip(rules.code_table(operator, match), *rules.activation_range(operator, match))
    return np.asarray(table[operands[0].view(np.uint8)])


def look_up(table: Table, output: Tensor) -> Call:
    width = output.dtype.itemsize
    if width == 4:
        words = table.values.view(np.uint32)
        return Call("zp_look_up_words", words, table.codes, output, output.size)
    return Call("zp_look_up", table.values.view(np.uint8), table.codes, output, width, output.size)
