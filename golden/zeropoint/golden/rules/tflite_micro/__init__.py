"""`--match tflite-micro`: the table of TFLite's reference kernels, in 32-bit fixed point."""

from zeropoint.golden.rules import bilinear, host
from zeropoint.golden.rules.conditions import has_8_bit_codes, softmax_gives_codes
from zeropoint.golden.rules.runtime import Rule, Runtime, of_products, unscaled
from zeropoint.golden.rules.tflite_micro import arithmetic, conditions, curves, functions, pairs
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.code_operators import PairFunction
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function
from zeropoint.model.movement import Movement
from zeropoint.model.resampling import Bilinear, TransposedConv

_PLAIN = (conditions.has_int8_codes, conditions.bounds_fit_32_bits)
_PRODUCTS = of_products(arithmetic.product_rescale)

RUNTIME = Runtime(
    product_rescale=arithmetic.product_rescale,
    quantize=arithmetic.quantize,
    bound_code=arithmetic.bound_code,
    exact_if=[conditions.is_no_other_runtimes_file],
    platform=conditions.platform,
    rules={
        **host.TFLITE_RULES,
        ops.Add: Rule(
            terms=arithmetic.add,
            requires=[has_8_bit_codes],
            exact_if=[*_PLAIN, conditions.sum_is_scaled_down],
        ),
        ops.AveragePool: Rule(
            average=arithmetic.average_pool,
            on_raw_codes=arithmetic.keeps_coding,
            exact_if=[*_PLAIN, conditions.pool_keeps_coding],
        ),
        ops.Conv: Rule(_PRODUCTS, exact_if=_PLAIN),
        ops.Dense: Rule(_PRODUCTS, exact_if=[*_PLAIN, conditions.has_the_product_as_bias_scale]),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes], exact_if=_PLAIN),
        Formula.LISTED: Rule(unscaled, exact_if=[*_PLAIN, host.island_avoids_ties]),
        ops.MaxPool: Rule(unscaled, exact_if=_PLAIN),
        ops.Mean: Rule(average=arithmetic.mean, exact_if=_PLAIN),
        ops.Multiply: Rule(_PRODUCTS, requires=[has_8_bit_codes], exact_if=_PLAIN),
        ops.Quantize: Rule(exact_if=_PLAIN, fails_on=[conditions.quantize_is_undefined_on]),
        ops.Requantize: Rule(
            arithmetic.requantize, output_coding=arithmetic.output_coding, exact_if=_PLAIN
        ),
        ops.Softmax: Rule(
            softmax=curves.softmax,
            requires=[conditions.has_the_built_in_output],
            exact_if=[
                conditions.has_int8_codes,
                conditions.softmax_fits_its_fixed_point,
                softmax_gives_codes,
            ],
            fails_on=[conditions.softmax_aborts_on],
        ),
        **dict.fromkeys(
            CURVES,
            Rule(
                unscaled,
                table=curves.curve,
                requires=[conditions.has_the_built_in_output],
                exact_if=[*_PLAIN, conditions.curve_fits_its_fixed_point],
            ),
        ),
        Bilinear: bilinear.TFLITE_MICRO._replace(exact_if=[*_PLAIN, bilinear.stays_inside]),
        TransposedConv: Rule(_PRODUCTS, exact_if=_PLAIN),
        Function: Rule(
            unscaled,
            table=functions.function,
            exact_if=[*_PLAIN, functions.micro_has_a_kernel, functions.function_is_covered],
            fails_on=[functions.fails_on],
        ),
        PairFunction: Rule(
            table=pairs.table,
            exact_if=[conditions.reads_int8_codes, pairs.fits_its_fixed_point],
            fails_on=[pairs.divides_by_zero_on],
        ),
        MatMul: Rule(_PRODUCTS, exact_if=[*_PLAIN, conditions.matrices_are_int8]),
        SquaredDifference: Rule(
            unscaled,
            terms=arithmetic.difference,
            table=arithmetic.squared_difference,
            exact_if=[conditions.has_one_type, conditions.square_is_scaled_down],
        ),
        Sum: Rule(average=arithmetic.total, exact_if=_PLAIN),
        Movement: Rule(unscaled, exact_if=[conditions.moves_int8_codes]),
    },
)
