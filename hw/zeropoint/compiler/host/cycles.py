"""The host's cycles on the CPU of `zeropoint soc`: a VexRiscv whose memory answers in a cycle.

The costs are fitted to what tests/soc/test_host_cycles.py counts on that CPU.
"""

from collections import Counter
from typing import NamedTuple

from zeropoint.compiler.host.lowering import NoKernelError, lower_host
from zeropoint.model.operators import Operator
from zeropoint.program.host_code import Call, Walk
from zeropoint.program.program import Program

_DRIVER = 500  # for an inference
_CORE_RUN = 1000  # to start the core, and to see that it is done
_DIVISION = 48  # for each element, and each axis of a walk but one
# For a call with cold caches, for each element and for each row. A kernel that takes a function
# goes by that function.
_COSTS: dict[str, tuple[float, float, float]] = {
    "abs": (470, 86, 0),
    "arg_extremum": (250, 20, 0),
    "cast_integers": (88, 11, 0),
    "ceil": (1200, 200, 0),
    "clamp": (450, 71, 0),
    "compare": (300, 82, 0),
    "copy": (200, 2.1, 0),
    "copy_axes": (220, 2.1, 42),
    "cos": (150, 7500, 0),
    "dense": (1600, 820, 0),
    "elu": (0, 1400, 0),
    "erf": (24000, 19000, 0),
    "exp": (710, 1600, 0),
    "float_add": (1600, 230, 0),
    "float_divide": (830, 320, 0),
    "float_floor_divide": (1900, 920, 0),
    "float_maximum": (650, 110, 0),
    "float_minimum": (670, 110, 0),
    "float_multiply": (850, 190, 0),
    "float_power": (0, 30000, 0),
    "float_prelu": (650, 100, 0),
    "float_squared_difference": (2600, 330, 0),
    "float_subtract": (1600, 180, 0),
    "floats_to_integers": (370, 48, 0),
    "floor": (560, 130, 0),
    "gather": (290, 1.9, 34),
    "gelu": (7400, 19000, 0),
    "gelu_by_tanh": (1200, 4800, 0),
    "hard_swish": (860, 2200, 0),
    "identity": (83, 8.5, 0),
    "integer_add": (540, 69, 0),
    "integer_divide": (780, 290, 0),
    "integer_floor_divide": (1100, 550, 0),
    "integer_floor_modulo": (990, 580, 0),
    "integer_maximum": (520, 80, 0),
    "integer_minimum": (550, 77, 0),
    "integer_multiply": (550, 71, 0),
    "integer_remainder": (770, 290, 0),
    "integer_subtract": (560, 69, 0),
    "integers_to_floats": (320, 72, 0),
    "l2_normalize": (850, 95, 730),
    "log": (2800, 9200, 0),
    "log_softmax": (3200, 1900, 9600),
    "logistic": (2400, 2600, 0),
    "look_up": (360, 11, 0),
    "look_up_words": (410, 7.7, 0),
    "lstm_cell": (0, 500, 0),
    "lstm_hidden": (66, 330, 0),
    "negate": (400, 93, 0),
    "normalize": (940, 54, 150),
    "pair_table": (120, 33, 0),
    "quantize": (280, 33, 0),
    "quantize_by_search": (410, 150, 0),
    "real_sums": (1800, 950, 0),
    "reciprocal": (450, 270, 0),
    "round": (360, 1000, 0),
    "row_maximum": (870, 52, 0),
    "row_mean": (1200, 230, 740),
    "row_minimum": (890, 52, 0),
    "row_norm": (570, 530, 1800),
    "row_products": (360, 13, 52),
    "row_sum": (630, 270, 0),
    "rsqrt": (390, 2300, 0),
    "select": (250, 51, 0),
    "sin": (0, 7300, 0),
    "softmax": (980, 64, 270),
    "softmax_fixed": (480, 68, 170),
    "softmax_of_floats": (1400, 3600, 0),
    "softmax_slowly": (1300, 1200, 480),
    "softmax_to_floats": (1800, 910, 2300),
    "softplus": (2000, 12000, 0),
    "sqrt": (390, 1500, 0),
    "square": (460, 140, 0),
    "tanh": (6900, 5000, 0),
    "top_k": (370, 28, 77),
}


class HostEstimate(NamedTuple):
    cycles: int  # with the driver's own
    operators: dict[Operator, int]  # of several that are one step, the last


def call_cycles(call: Call) -> int:
    *_, name = (kernel for kernel in call.kernels if not kernel.endswith("_at"))
    first, element, row = _COSTS[name.removeprefix("zp_")]
    element += _DIVISION * sum(len(a.axes) - 1 for a in call.arguments if isinstance(a, Walk))
    return round(first + element * call.elements + row * call.rows)


def estimate_host(program: Program) -> HostEstimate | None:
    """None if the C driver cannot run it."""
    try:
        steps = lower_host(program).steps
    except NoKernelError:
        return None
    operators = Counter[Operator]()
    for step in steps:
        operators[step.operator] += call_cycles(step.call)
    driver = _DRIVER + _CORE_RUN * len(program.core_segments)
    return HostEstimate(driver + operators.total(), operators)
