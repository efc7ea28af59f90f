"""`--match tflite-micro`: the table of TFLite's reference kernels, in 32-bit fixed point."""

from zeropoint.golden.rules.conditions import has_8_bit_codes, softmax_gives_codes
from zeropoint.golden.rules.runtime import Rule, Runtime, of_products, unscaled
from zeropoint.golden.rules.tflite_micro import arithmetic, conditions, curves
from zeropoint.model import operators as ops
from zeropoint.model.movement import Movement

RUNTIME = Runtime(
    product_rescale=arithmetic.product_rescale,
    quantize=arithmetic.quantize,
    bound_code=arithmetic.bound_code,
    rules={
        ops.Add: Rule(terms=arithmetic.add, requires=[has_8_bit_codes]),
        ops.AveragePool: Rule(
            average=arithmetic.average_pool, on_raw_codes=arithmetic.keeps_coding
        ),
        ops.Conv: Rule(of_products(arithmetic.product_rescale)),
        ops.Dense: Rule(of_products(arithmetic.product_rescale)),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes]),
        ops.Lookup: Rule(unscaled),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=arithmetic.mean),
        ops.Multiply: Rule(of_products(arithmetic.product_rescale), requires=[has_8_bit_codes]),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(arithmetic.requantize, output_coding=arithmetic.output_coding),
        ops.Softmax: Rule(
            softmax=curves.softmax,
            requires=[conditions.has_the_built_in_output],
            exact_if=[softmax_gives_codes],
        ),
        ops.Table: Rule(
            unscaled, table=curves.curve, requires=[conditions.has_the_built_in_output]
        ),
        Movement: Rule(unscaled),
    },
)
