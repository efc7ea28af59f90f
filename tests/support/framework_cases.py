"""Seeded arguments for TensorFlow's two kernels and ONNX's QuantizeLinear. Half aim at ties.

Run by a Python that has TensorFlow, this writes its answers: `framework_cases.py COUNT FILE.npz`.
"""

import sys

import numpy as np


def _shape(random, least_rank=0):
    return tuple(random.integers(1, 5, random.integers(least_rank, 4)).tolist())


def _scales(random, shape, ties):
    powers = random.integers(-6, 3, shape) if ties else random.uniform(-9, 3, shape)
    return np.asarray(2.0**powers, np.float32)


def _near_ties(random, steps, scales):
    """On a tie, or a float32 to either side of it."""
    reals = np.asarray((np.floor(steps) + 0.5) * scales, np.float32)
    return np.asarray(np.nextafter(reals, reals * random.integers(0, 3, reals.shape, np.int8)))


def _along(values, shape, axis):
    return np.reshape(values, [-1 if n == axis else 1 for n in range(len(shape))])


def quantize_case(seed):
    random, ties = np.random.default_rng(seed), seed % 2
    shape, dtype = (*_shape(random), 8), (np.int8, np.uint8)[seed // 2 % 2]
    axis = int(random.integers(len(shape))) if random.random() < 0.5 else None
    each = () if axis is None else (shape[axis],)
    scale = _scales(random, each, seed % 4 == 1)
    steps, spread = random.normal(0, 100, shape), _along(scale, shape, axis)
    return {
        "x": _near_ties(random, steps, spread) if ties else np.float32(steps * spread),
        "scale": scale,
        "zero_point": np.asarray(random.integers(0, 256, each), np.uint8).view(dtype),
        "axis": 1 if axis is None else axis - len(shape) * int(random.integers(2)),
    }


def fake_quantize_case(seed):
    random, ties = np.random.default_rng(seed), seed % 2
    shape = (*_shape(random), 8)
    signed, narrow, given = (random.random(3) < (0.7, 0.5, 0.6)).tolist()
    bits = int(random.choice([2, 3, 4, 8, 8, 8, 12, 16, 24]))
    axis = int(random.integers(len(shape))) if random.random() < 0.5 else -1
    each = () if axis < 0 else (shape[axis],)
    step, top = _scales(random, each, seed % 4 == 1), 2 ** (bits - signed) - 1
    most = step * top
    least = -most * random.uniform(0, 1 if ties else 2, each) * (random.random() < 0.9)
    steps, spread = random.uniform(-1.2, 1.2, shape) * top, _along(step, shape, axis)
    values = _near_ties(random, steps, spread) if ties else np.float32(steps * spread)
    if ties and not given:  # the input itself must then span the range
        values = np.clip(values, -_along(most, shape, axis), _along(most, shape, axis))
    return {
        "input": values * np.float32(random.random() < 0.99),
        "input_min": np.asarray(least, np.float32),
        "input_max": np.asarray(most, np.float32),
        "signed_input": signed,
        "num_bits": bits,
        "range_given": given,
        "round_mode": str(random.choice(["HALF_TO_EVEN", "HALF_UP"])),
        "narrow_range": narrow,
        "axis": axis,
    }


def add_case(seed):
    """TensorFlow's kernel can scale its output by axis only if both operands are too."""
    random, ties = np.random.default_rng(seed), seed % 2
    shape = _shape(random)
    by_axis = [bool(shape) and random.random() < 0.5 for _ in range(2)]
    by_axis.append(all(by_axis) and random.random() < 0.7)
    shared = -int(random.integers(1, len(shape) + 1)) if shape else 0
    case, shapes = {}, []
    for name, has_axis in zip(("lhs", "rhs", "output"), by_axis, strict=True):
        axis = shared if by_axis[2] or not shape else -int(random.integers(1, len(shape) + 1))
        rank = int(random.integers(-axis * has_axis, len(shape) + 1))
        own = [
            shape[n] if (has_axis and n == axis) or random.random() < 0.7 else 1
            for n in range(-rank, 0)
        ]
        shapes.append(np.broadcast_shapes(*shapes) if name == "output" else tuple(own))
        limits = [(-128, 127), (0, 255), (-127, 127), (-8, 7), (-32768, 32767)][random.integers(5)]
        each = (shape[axis],) if has_axis else ()
        if name != "output":
            case[name] = np.asarray(random.integers(*limits, own, endpoint=True), np.int32)
        case |= {
            f"{name}_scales": _scales(random, each, ties)
            * np.float32(4 if name == "output" else 1),
            f"{name}_zero_points": np.asarray(random.integers(*limits, each) // 4, np.int32),
            f"{name}_quantization_min_val": limits[0],
            f"{name}_quantization_max_val": limits[1],
            f"{name}_quantization_axis": axis + len(shapes[-1]) if has_axis else -1,
        }
    return case


def record_tensorflow(count, path):
    import tensorflow as tf

    def add(case):
        stored = {name: tf.bitcast(case[name], tf.qint32) for name in ("lhs", "rhs")}
        return tf.bitcast(tf.raw_ops.UniformQuantizedAdd(**case | stored), tf.int32)

    def fake_quantize(case):
        if not case["range_given"] or case["axis"] < 0:
            return tf.raw_ops.QuantizeAndDequantizeV2(**case)
        # TensorFlow 2.22 refuses every shape of a given range with an axis, so ask slice by slice.
        names = ("input", "input_min", "input_max")
        parts = zip(
            tf.unstack(case["input"], axis=case["axis"]), *map(case.get, names[1:]), strict=True
        )
        slices = (case | dict(zip(names, part, strict=True), axis=-1) for part in parts)
        return tf.stack(list(map(fake_quantize, slices)), case["axis"])

    kernels = {"add": (add, add_case), "fake_quantize": (fake_quantize, fake_quantize_case)}
    answers = {
        name: np.concatenate([kernel(make(seed)).numpy().ravel() for seed in range(count)])
        for name, (kernel, make) in kernels.items()
    }
    np.savez_compressed(path, version=1, count=count, tensorflow=tf.__version__, **answers)


if __name__ == "__main__":
    record_tensorflow(int(sys.argv[1]), sys.argv[2])
