"""The forms that TFLite Micro's kernels run, and that their rules cover."""

import math

from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.tensor import code_range

# Outputs that are built in: the steps in 1.0, and the zero point's place among the codes.
# A softmax has the logistic's.
_BUILT_IN_OUTPUTS = {ops.Curve.LOGISTIC: (256, 0), ops.Curve.TANH: (128, 128)}


def has_the_built_in_output(operator: ops.Softmax | ops.Table, _: Context) -> str | None:
    output = operator.output
    kind = operator.curve if isinstance(operator, ops.Table) else ops.Curve.LOGISTIC
    if output.is_float or kind not in _BUILT_IN_OUTPUTS:
        return None
    steps, place = _BUILT_IN_OUTPUTS[kind]
    zero_point = code_range(output.dtype)[0] + place
    if math.isclose(output.scale * steps, 1, rel_tol=1e-3) and output.zero_point == zero_point:
        return None
    return (
        f"has a rule for it only with an output scale of 1/{steps} "
        f"and zero point {zero_point} (another --match may have one)"
    )
