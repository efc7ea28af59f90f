"""`--match onnxruntime`: the rule for each operator, and the conditions on it."""

import numpy as np

from zeropoint.golden import floats
from zeropoint.golden.rounding import float32_product
from zeropoint.golden.rules import conditions
from zeropoint.golden.rules.conditions import has_8_bit_codes
from zeropoint.golden.rules.onnxruntime import forms, kernels
from zeropoint.golden.rules.runtime import Rule, Runtime, of_products, unscaled
from zeropoint.model import operators as ops
from zeropoint.model.movement import Movement

RUNTIME = Runtime(
    product_rescale=float32_product,
    quantize=lambda reals, scales, _: np.rint(reals / scales.astype(np.float32)),
    bound_code=kernels.bound_code,
    rules={
        ops.Add: Rule(table=kernels.add, requires=[has_8_bit_codes]),
        ops.AveragePool: Rule(average=kernels.average_pool, exact_if=[forms.average_avoids_ties]),
        ops.Conv: Rule(
            of_products(float32_product), exact_if=[forms.has_no_activation_in_qdq_form]
        ),
        ops.Dense: Rule(
            of_products(float32_product), exact_if=[forms.has_no_activation_in_qdq_form]
        ),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes]),
        ops.Lookup: Rule(unscaled),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=floats.average_in_float32, exact_if=[forms.average_avoids_ties]),
        ops.Multiply: Rule(kernels.multiply, requires=[has_8_bit_codes]),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(kernels.requantize, exact_if=[forms.is_no_second_quantization]),
        ops.Softmax: Rule(softmax=kernels.softmax, exact_if=[conditions.softmax_gives_codes]),
        ops.Table: Rule(unscaled, table=kernels.curve, exact_if=[conditions.curve_avoids_ties]),
        Movement: Rule(unscaled),
    },
)
