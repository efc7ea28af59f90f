"""`--match litert`: XNNPACK's kernels, and TFLite's built-in ones where XNNPACK declines."""

import numpy as np

from zeropoint.golden.rounding import float32_product
from zeropoint.golden.rules import bilinear, host, tflite_micro
from zeropoint.golden.rules.conditions import has_8_bit_codes, softmax_gives_codes
from zeropoint.golden.rules.litert import conditions, kernels
from zeropoint.golden.rules.runtime import Rule, Runtime, unscaled
from zeropoint.golden.rules.tflite_micro import conditions as built_in
from zeropoint.golden.rules.tflite_micro import functions, pairs
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.code_operators import PairFunction
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function
from zeropoint.model.movement import Movement
from zeropoint.model.resampling import Bilinear, TransposedConv

_PLAIN = (built_in.has_one_type, conditions.built_in_bounds_fit)
_WEIGHTED = Rule(kernels.weighted, exact_if=[*_PLAIN, conditions.weighted_is_delegated])

RUNTIME = Runtime(
    product_rescale=float32_product,
    quantize=lambda reals, scales, _: np.rint(reals * (1 / scales.astype(np.float32))),
    bound_code=kernels.bound_code,
    exact_if=[built_in.is_no_other_runtimes_file, conditions.reads_each_variable_once],
    platform=conditions.platform,
    other_releases=conditions.other_releases,
    rules={
        **host.TFLITE_RULES,
        ops.Add: Rule(
            terms=kernels.add,
            requires=[has_8_bit_codes],
            exact_if=[*_PLAIN, conditions.add_is_delegated_or_plain],
        ),
        ops.AveragePool: Rule(
            average=kernels.average_pool, on_raw_codes=kernels.averages_raw_codes, exact_if=_PLAIN
        ),
        ops.Conv: _WEIGHTED,
        ops.Dense: _WEIGHTED,
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes], exact_if=_PLAIN),
        Formula.LISTED: Rule(unscaled, exact_if=[host.island_avoids_ties]),
        ops.MaxPool: Rule(unscaled, exact_if=_PLAIN),
        ops.Mean: Rule(average=kernels.mean, exact_if=[*_PLAIN, conditions.mean_is_delegated]),
        ops.Multiply: Rule(
            kernels.multiply,
            requires=[has_8_bit_codes],
            exact_if=[
                *_PLAIN,
                conditions.product_is_delegated_or_small,
                conditions.square_avoids_ties,
            ],
        ),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(
            kernels.requantize, exact_if=[*_PLAIN, conditions.cast_is_delegated_or_plain]
        ),
        ops.Softmax: Rule(
            softmax=kernels.softmax,
            requires=[built_in.has_the_built_in_output],
            exact_if=[built_in.has_one_type, softmax_gives_codes],
        ),
        **dict.fromkeys(
            CURVES,
            Rule(unscaled, table=kernels.curve, exact_if=[*_PLAIN, conditions.curve_is_covered]),
        ),
        Bilinear: bilinear.LITERT,
        TransposedConv: _WEIGHTED,
        Function: Rule(
            unscaled,
            table=kernels.function,
            exact_if=[*_PLAIN, functions.litert_has_a_kernel, functions.function_is_covered],
            fails_on=[functions.fails_on],
        ),
        PairFunction: tflite_micro.RUNTIME.rules[PairFunction]._replace(
            exact_if=[pairs.fits_its_fixed_point]
        ),
        MatMul: Rule(
            kernels.matmul,
            exact_if=[*_PLAIN, built_in.matrices_are_int8, conditions.matmul_is_delegated],
        ),
        SquaredDifference: tflite_micro.RUNTIME.rules[SquaredDifference],
        Sum: Rule(average=kernels.total, exact_if=[*_PLAIN, conditions.mean_is_delegated]),
        Movement: Rule(unscaled),
    },
)
