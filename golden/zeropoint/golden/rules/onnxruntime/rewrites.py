"""Conditions under which ONNX Runtime's rewrites of the graph keep its meaning."""

import numpy as np

from zeropoint.golden.rules.onnxruntime import fusion
from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Deviation

_CLIP_SLACK = float(np.finfo(np.float32).eps)


def is_no_second_quantization(operator: ops.Requantize, _: Context) -> Deviation | None:
    """Q, DQ, Q, DQ in a row become one pair. The graph does not show the pairs that are idle."""
    source, output = operator.input, operator.output
    if operator.origin.type != "QuantizeLinear" or source.dtype != output.dtype:
        return None
    if source.is_coded_like(output):
        return None
    return Deviation("because the runtime may merge two quantizations in a row into one", None)


def clips_are_kept_or_idle(context: Context) -> Deviation | None:
    """A Clip is dropped if it is within an absolute distance of QuantizeLinear's own range."""
    for operator in context.model.graph.operators:
        codes = operator.output.quantization
        if operator.activation != ops.UNBOUNDED and codes and codes.axis is None:
            cut = max(fusion.codes_cut_off(operator))
            if cut and (cut - 0.5) * operator.output.scale <= _CLIP_SLACK:
                return Deviation(
                    f"because the runtime may drop the clamp of {operator.origin}", None
                )
    return None
