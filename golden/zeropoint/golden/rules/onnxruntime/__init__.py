"""`--match onnxruntime`: the rule for each operator, and the conditions on it."""

import numpy as np

from zeropoint.golden import floats
from zeropoint.golden.rounding import float32_product
from zeropoint.golden.rules import bilinear, conditions, functions, host
from zeropoint.golden.rules.conditions import has_8_bit_codes
from zeropoint.golden.rules.onnxruntime import (
    arithmetic,
    float_paths,
    fusion,
    kernels,
    limits,
    rewrites,
)
from zeropoint.golden.rules.runtime import (
    Rule,
    Runtime,
    as_dense,
    of_products,
    unscaled,
    without_division,
)
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function
from zeropoint.model.movement import Movement
from zeropoint.model.resampling import Bilinear, TransposedConv

_RUNS = [limits.has_a_kernel_for_its_types, limits.fuses_to_a_valid_node]
_OF_AVERAGES = [*_RUNS, limits.average_has_a_usual_ratio, float_paths.average_avoids_ties]
_PAIRS = Rule(
    why_tables_differ=kernels.why_paths_differ,
    requires=[has_8_bit_codes],
    exact_if=[*_RUNS, limits.result_fits_int32],
)
_OF_PRODUCTS = [*_RUNS, float_paths.products_are_fused]

RUNTIME = Runtime(
    product_rescale=float32_product,
    quantize=lambda reals, scales, _: np.rint(reals / scales.astype(np.float32)),
    bound_code=fusion.bound_code,
    exact_if=[limits.is_an_onnx_file, rewrites.clips_are_kept_or_idle],
    platform=limits.platform,
    rules={
        **host.RUNTIME_RULES,
        ops.Add: _PAIRS._replace(table=kernels.add),
        ops.AveragePool: Rule(average=kernels.average_pool, exact_if=_OF_AVERAGES),
        ops.Conv: Rule(of_products(float32_product), exact_if=_OF_PRODUCTS),
        ops.Dense: Rule(of_products(float32_product), exact_if=_OF_PRODUCTS),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes]),
        Formula.LISTED: Rule(unscaled, exact_if=[host.island_avoids_ties]),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=floats.average_in_float32, exact_if=_OF_AVERAGES),
        ops.Multiply: _PAIRS._replace(rescale=kernels.multiply, table=kernels.products),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(kernels.requantize, exact_if=[rewrites.is_no_second_quantization]),
        ops.Softmax: Rule(
            softmax=kernels.softmax,
            exact_if=[*_RUNS, conditions.softmax_gives_codes, float_paths.softmax_is_fused],
        ),
        **dict.fromkeys(
            CURVES,
            Rule(unscaled, table=kernels.curve, exact_if=[*_RUNS, conditions.curve_avoids_ties]),
        ),
        Bilinear: bilinear.ONNXRUNTIME,
        TransposedConv: Rule(
            of_products(float32_product), exact_if=[float_paths.products_are_fused]
        ),
        Function: Rule(
            unscaled,
            table=functions.in_float32,
            exact_if=[functions.is_defined_everywhere, functions.function_avoids_ties],
        ),
        MatMul: Rule(
            of_products(float32_product),
            exact_if=as_dense(*_OF_PRODUCTS),
        ),
        SquaredDifference: Rule(unscaled, table=floats.pairs_in_float32),
        Sum: Rule(
            average=without_division(floats.average_in_float32),
            exact_if=[arithmetic.sum_avoids_ties],
        ),
        Movement: Rule(unscaled),
    },
)
