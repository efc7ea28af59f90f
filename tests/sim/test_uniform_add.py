"""TensorFlow's add on the RTL, against golden's, which is tested against TensorFlow."""

import numpy as np
import pytest

from support.framework_cases import add_case
from zeropoint import api, golden

CODES = np.arange(-128, 128, dtype=np.int8)


def assert_rtl_equals_golden(**arguments):
    result = api.simulate_uniform_quantized_add(**arguments)
    assert result.ok
    np.testing.assert_array_equal(result.outputs[0], golden.uniform_quantized_add(**arguments))
    return result.outputs[0]


@pytest.mark.parametrize("by_axis", ["lhs rhs output", "rhs", "output"])
def test_all_pairs_in_each_channel_of_a_broadcast_add(by_axis):
    arguments = {
        "lhs": CODES[:, None, None].repeat(2, 1),
        "rhs": CODES[None].repeat(2, 0).view(np.uint8),
        "output_quantization_min_val": -127,
    }
    sides = {
        "lhs": ([0.5, 0.031], [3, -100], 1),
        "rhs": ([0.25, 0.047], [128, 9], 0),
        "output": ([1.0, 0.066], [0, -21], 1),
    }
    for side, (scales, zero_points, axis) in sides.items():
        each = slice(None) if side in by_axis else 1
        arguments |= {
            f"{side}_scales": scales[each],
            f"{side}_zero_points": zero_points[each],
            f"{side}_quantization_axis": axis if side in by_axis else -1,
        }
    codes = assert_rtl_equals_golden(**arguments)
    assert codes.shape == (256, 2, 256)
    assert len(np.unique(codes)) > 150


def test_the_cases_that_tensorflow_was_asked():
    cases = [
        case
        for case in map(add_case, range(40))
        if 32767 not in [case[k] for k in case if k.endswith("max_val")]
    ]
    assert len(cases) > 15
    for case in cases:
        assert_rtl_equals_golden(**case)


def test_a_range_of_more_than_8_bits_is_refused():
    with pytest.raises(api.InputError, match=r"lhs_quantization_min_val .* only 8-bit"):
        api.simulate_uniform_quantized_add([1], [1], 1.0, 0, 1.0, 0, 1.0, 0)
