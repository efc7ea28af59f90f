"""Host steps that call kernels, which the program's own C file carries."""

from dataclasses import replace

import numpy as np
import pytest

from support.firmware import OK, STRICT
from support.graphs import chain, make, program_of, tensor
from support.tools import passing
from zeropoint import api
from zeropoint.driver.program import program_source
from zeropoint.errors import InputError
from zeropoint.model.movement import Transpose
from zeropoint.program.segments import Address, HostCall, HostKernel


def calling(kernel, indices):
    """A program whose host segment picks six floats by these indices."""
    x, y = (tensor(shape, dtype=np.float32) for shape in ((2, 3), (3, 2)))
    program = program_of(chain(make(Transpose, x, y, axes=(1, 0))))
    source, target = (Address(program.offsets[each], each.dtype) for each in (x, y))
    listed = HostKernel("zp_int64_at"), np.int64(indices), 1
    call = HostCall(kernel, (source, *listed, target, 1, 6, np.uint32([6]), 1, 4))
    host, *others = program.segments
    return replace(program, segments=(replace(host, steps=(call,)), *others))


@pytest.mark.ci
def test_a_stored_call_runs_and_one_without_a_result_gives_an_error(firmware, tmp_path):
    api.save_program(calling("zp_gather", [5, 0, -2, 3, 3, 1]), tmp_path / "p.zpx")
    good, bad = api.load_program(tmp_path / "p.zpx"), calling("zp_gather", [0, 0, 0, 6, 0, 0])
    x = np.arange(6, dtype=np.float32)
    run = firmware([good, bad], ["load 1", "infer", "load 0", "infer"], [x, x])
    failure = "a host operator got an index out of range, or divided by 0"
    assert run.statuses == [OK, failure, OK, OK]
    assert np.frombuffer(run.outputs, np.float32).tolist() == [5, 0, 4, 3, 3, 1]


@pytest.mark.ci
def test_it_compiles_alone_and_needs_no_library(tmp_path):
    (tmp_path / "p.c").write_text(program_source(calling("zp_gather", range(6)), "p"))
    passing(f"cc {STRICT} -O2 -ffreestanding -fno-stack-protector -c p.c", tmp_path)
    assert passing("nm --undefined-only p.o", tmp_path) == ""
    passing("c++ -Wall -Werror -x c++ -c p.c", tmp_path)


def test_a_kernel_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match=r"calls .*system.* compile the model again"):
        program_source(calling("system", range(6)), "p")
