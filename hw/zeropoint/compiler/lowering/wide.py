"""int32 codes into the requantizer. They become a table, which a count from 0 then reads out."""

from dataclasses import replace

import numpy as np

from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.lowering.context import INT32, Lowering, check_kernel_count
from zeropoint.compiler.lowering.strided import Loop, copy_bytes, packed_strides, points, simplify
from zeropoint.isa.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.channels import split_channels
from zeropoint.model.tensor import Tensor

_ENTRIES = 256
_COUNT = Tensor("count", (_ENTRIES,), np.dtype(np.uint8), data=np.arange(_ENTRIES, dtype=np.uint8))


def narrow(operator: ops.Requantize, context: Lowering) -> list[Kernel]:
    source, word = operator.input, context.config.bus_bytes
    check_kernel_count(source.size // _ENTRIES)
    words = Tensor(source.name, (source.size, word), np.dtype(np.int8))
    kernels = copy_bytes(context, source, words, [Loop(source.size, 4, word), Loop(4, 1, 1)])
    strides = packed_strides(source.shape)
    for channel in split_channels(operator):
        single, region = context.of_channel(channel.operator), channel.region
        records = single.records(INT32, bias=-single.zero_points[0])
        first = sum(kept.start * stride for kept, stride in zip(region, strides, strict=True))
        loops = simplify(map(Loop, (kept.stop - kept.start for kept in region), strides, strides))
        *outer, (length, stride, _) = sorted(loops or [Loop(1, 1, 1)])
        for offset, _ in points(outer):
            for done in range(0, length, _ENTRIES):
                start, count = first + offset + done * stride, min(length - done, _ENTRIES)
                size = (1, 1, count) if stride == 1 else (1, count, 1)
                results = View(operator.output, start, *size, 0, stride)
                kernel = single.kernel(
                    View(_COUNT, 0, *size, 0, 1),
                    results,
                    target=replace(results, tensor=context.layer.output),
                    mode=MacMode.LOOKUP,
                    loaded=View(words, start * word, 1, count, word, 0, stride * word),
                    records=records,
                )
                kernels.append(kernel)
        check_kernel_count(len(kernels))
    return kernels
