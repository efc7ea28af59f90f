"""Shrinking a failed case, and recording the small one's waveform."""

import io
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import numpy as np

from zeropoint.errors import InputError
from zeropoint.program.dataflow import dataflow_of
from zeropoint.progress import Say
from zeropoint.regress.case import Case, Failure, Rig
from zeropoint.regress.inferences import InferenceCase, Job
from zeropoint.regress.results import Evidence, attempt
from zeropoint.regress.suite import Suite

MOST_ATTEMPTS = 300  # a count and not a time, so that a replay shrinks to the same case
_WAVEFORM = "waveform.vcd"
_LARGEST_WAVEFORM = 256 << 20


def shrink(case: Case, failure: Failure, seed: int, say: Say) -> Case:
    """Take the first smaller case that still fails in the same way, until none does."""
    candidates = case.smaller()
    for _ in range(MOST_ATTEMPTS):
        try:
            candidate = next(candidates)
        except Exception:  # there is none, or the fault keeps the compiler from making it
            break
        if (found := attempt(candidate, Rig(seed, say))) and found.way == failure.way:
            case, candidates = candidate, candidate.smaller()
    return case


def investigate(suite: Suite, seed: int, say: Say) -> Evidence:
    try:
        original = suite.case(seed)
    except Exception:
        return Evidence(
            "the case could not be made", {"report.txt": traceback.format_exc().encode()}
        )
    failure = attempt(original, Rig(seed, say))
    case = shrink(original, failure, seed, say) if failure else original
    hint = suite.hint(seed, str(failure), say) if failure else None
    files = {}
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as folder:
        trace = Path(folder) / _WAVEFORM
        cause = attempt(case, Rig(seed, say, trace)) or "it passed when it was run again"
        lines = ["Shrunk to:", *case.describe(), "", f"Which fails with: {cause}", ""]
        lines[:0] = [f"Hint: {hint}", ""] if hint else []
        trace = next(Path(folder).glob(f"{trace.stem}.*"), trace)  # Icarus writes FST
        if trace.exists() and trace.stat().st_size > _LARGEST_WAVEFORM:
            lines += [f"Its waveform has {trace.stat().st_size >> 20:,} MiB, too many to keep.", ""]
        elif trace.exists():
            files[trace.name] = trace.read_bytes()
            if isinstance(case, InferenceCase) and len(case.jobs) == 1 and not case.disturbance:
                files |= _inference_files(case.jobs[0], trace)
    lines += ["The seed's own case:", *original.describe(), ""]
    return Evidence(case.describe()[0], files | {"report.txt": "\n".join(lines).encode()}, hint)


def _inference_files(job: Job, trace: Path) -> dict[str, bytes]:
    """Its input and image, and the page that `zeropoint compare` would make."""
    from zeropoint.trace.core_check import CoreCheck, Workload
    from zeropoint.trace.page import render_page
    from zeropoint.trace.probe import find_core
    from zeropoint.trace.readers import open_trace

    program, inputs = job.program, io.BytesIO()
    np.savez(inputs, *job.inputs)
    files = {"inputs.npz": inputs.getvalue(), "image.bin": program.image}
    graph, dataflow = program.model.graph, dataflow_of(program)
    workload = Workload(graph, program.schedule, dataflow, [job.inputs], program.match, {})
    with suppress(InputError):  # a simulator that stopped at a protocol error cuts its trace off
        source = open_trace(trace, None)
        ports = find_core(source, program.schedule.lanes, program.config.bus_bytes, None, None)
        verdict = CoreCheck(source, ports, workload, False, True, lambda _: None).run()
        if verdict.first_mismatch:
            files["report.html"] = render_page(verdict, _WAVEFORM, program.model.name).encode()
    return files
