"""`--match litert`: XNNPACK's kernels, and TFLite's built-in ones where XNNPACK declines."""

import numpy as np

from zeropoint.golden import floats
from zeropoint.golden.rounding import float32_product
from zeropoint.golden.rules import tflite_micro as built_in
from zeropoint.golden.rules.conditions import has_8_bit_codes
from zeropoint.golden.rules.litert import xnnpack
from zeropoint.golden.rules.runtime import (
    Rule,
    Runtime,
    of_products,
    unscaled,
)
from zeropoint.model import operators as ops
from zeropoint.model.movement import Movement

RUNTIME = Runtime(
    product_rescale=float32_product,
    quantize=lambda reals, scales, _: np.rint(reals * (1 / scales.astype(np.float32))),
    bound_code=xnnpack.bound_code,
    rules={
        ops.Add: Rule(terms=xnnpack.add, requires=[has_8_bit_codes]),
        ops.AveragePool: built_in.RUNTIME.rules[ops.AveragePool],
        ops.Conv: Rule(of_products(float32_product)),
        ops.Dense: Rule(of_products(float32_product)),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes]),
        ops.Lookup: Rule(unscaled),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=floats.average_in_float32),
        ops.Multiply: Rule(of_products(float32_product), requires=[has_8_bit_codes]),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(xnnpack.requantize),
        ops.Softmax: built_in.RUNTIME.rules[ops.Softmax]._replace(softmax=xnnpack.softmax),
        ops.Table: Rule(unscaled, table=xnnpack.curve, exact_if=[xnnpack.float_curve_avoids_ties]),
        Movement: Rule(unscaled),
    },
)
