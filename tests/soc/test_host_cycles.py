"""Each kernel of the C driver on the SoC's CPU, against the cycles that `check` estimates.

With pytest's -s it prints the cycles, from which compiler/host/cycles.py has its costs.
"""

import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from support.graphs import program_of, random_codes, tensor
from support.host_cases import CASES, Operators
from zeropoint import api
from zeropoint.compiler.host.cycles import call_cycles
from zeropoint.compiler.host.lowering import lower_host
from zeropoint.isa.config import SMALL
from zeropoint.model.match import Match
from zeropoint.model.operators import Softmax
from zeropoint.soc.boards import choose_system
from zeropoint.soc.firmware.build import IMAGE, Job, build_firmware, model_source
from zeropoint.soc.generation import generate
from zeropoint.soc.simulator import SimulatedSoc

TIMED = """
#include "runtime.h"
#define TIMED(n) static int timed_##n(uint8_t *memory) { \\
    __asm__ volatile(".word 0x100F"); /* fence.i */ \\
    invalidate_data_cache(); \\
    const uint64_t began = uptime(); \\
    const int failed = model_call_##n##_run(memory); \\
    print_number((int64_t)(uptime() - began)); \\
    print(" cycles\\n"); \\
    return failed; \\
}
"""


def measured(program, inputs):
    """Each step, and its cycles from cold caches."""
    steps, gateware = lower_host(program).steps, generate(choose_system("sim", SMALL), print)
    pointer = r"(static const zp_call model_call_(\d+)\[\] = \{\s+\{)\w+"
    source = TIMED + re.sub(pointer, r"TIMED(\2)\n\1timed_\2", model_source(program))
    image = build_firmware(gateware, Job(program, [inputs], [], False), source, print)[IMAGE]
    with closing(SimulatedSoc(gateware, print)) as soc:
        soc.write(gateware.memory_origin, image)
        text = b""
        while b"inference" not in text:
            text += soc.run_cpu(20_000)
            assert b"ERROR" not in text
    cycles = re.findall(rb"(\d+) cycles\r", text)[len(program.model.graph.states) :]
    return list(zip(steps, map(int, cycles), strict=True))


def cases(names, shapes, match=Match.LITERT):
    made = Operators(np.random.default_rng(0))
    for name in names:
        for shape in shapes:
            CASES[name](made, shape)
    return program_of(made.graph, match, SMALL), list(made.inputs.values())


def assert_near(program, inputs, share_far=0.0):
    """That share may be off by more than 25%: where lines meet in the direct-mapped caches."""
    steps, far = measured(program, inputs), []
    for step, cycles in steps:
        call, estimate = step.call, call_cycles(step.call)
        print(*call.kernels, call.elements, call.rows, cycles, estimate)
        assert 0.4 < estimate / cycles < 2.5, call.kernels
        if abs(estimate - cycles) > max(0.25 * cycles, 500):
            far.append((call.kernels, call.elements, cycles, estimate))
    assert len(far) <= share_far * len(steps), far


def softmaxes(shape, match):
    """TFLite Micro's, or one whose steps are too fine for fixed point."""
    made, scale = Operators(np.random.default_rng(0)), 2.0 ** (-16 if match is Match.EXACT else -8)
    made.add(Softmax, made.codes(shape), output=tensor(shape, scale, -128))
    return program_of(made.graph, match, SMALL), list(made.inputs.values())


def lstm():
    model = api.load_program(Path(__file__).parents[1] / "released/0.2.0/lstm.zpx").model
    program = api.compile_model(model, config=SMALL)
    return program, [random_codes(each.shape) for each in model.graph.inputs]


@pytest.mark.ci
def test_the_usual_kernels_take_about_their_estimates():
    assert_near(*cases(["quantize", "dequantize", "softmax", "normalize"], [(20, 100)]))


@pytest.mark.long
def test_an_lstms_gates_take_about_their_estimate():
    assert_near(*lstm())


@pytest.mark.long
@pytest.mark.parametrize("shape", [(2, 6), (24, 4), (3, 200)])
def test_every_kernel_takes_about_its_estimate(shape):
    assert_near(*cases(CASES, [shape]), share_far=0.15)
    for match in (Match.TFLITE_MICRO, Match.EXACT):
        assert_near(*softmaxes(shape, match))
