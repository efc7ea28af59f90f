"""Comparing a trace with golden."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zeropoint.api import array_files
from zeropoint.api.inputs import Inputs, prepare_sequence
from zeropoint.api.models import PathLike, golden_match
from zeropoint.api.other_programs import FOREIGN_WORDS, first_image, refuse_other_program
from zeropoint.errors import InputError, naming_model, quoted
from zeropoint.files.guard import guarded
from zeropoint.files.writing import check_writable, write_file
from zeropoint.golden.network import infer
from zeropoint.model.layers import STAGES
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array, stack
from zeropoint.program.dataflow import dataflow_of
from zeropoint.program.program import Program
from zeropoint.progress import Progress, Say, quiet
from zeropoint.trace.core_check import CoreCheck, Workload
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.probe import find_core
from zeropoint.trace.readers import open_trace
from zeropoint.trace.readers.source import Radix, Source
from zeropoint.trace.stage_check import StageCheck, stage_target
from zeropoint.trace.stream_check import StreamCheck, Target
from zeropoint.trace.stream_ports import Names, find_stream
from zeropoint.trace.verdict import TraceVerdict

_STAGE_FILE = re.compile(rf"(\d+)_(.*)\.({'|'.join(STAGES)})\.npy")  # as `golden --stages` names it


@guarded()
def compare_trace(
    trace: PathLike,
    program: Program,
    inputs: Inputs = None,
    *,
    seed: int = 0,
    reset_state: bool = False,
    scope: str | None = None,
    clock: str | None = None,
    radix: str | None = None,
    align: bool = False,
    html: PathLike | None = None,
    say: Say = quiet,
    progress: Progress = quiet,
) -> TraceVerdict:
    """Compare the core's four stages and its writes with golden, and check its buses' rules."""
    source, graph = _open(trace, radix, html), program.model.graph
    if not graph.layers:
        raise InputError(
            f"{program.model.name}: has nothing for the core, so nothing of it ran on the RTL; "
            "give the model that the trace is of"
        )
    ports = find_core(source, program.schedule.lanes, program.config.bus_bytes, scope, clock)
    with naming_model(program.model.name):
        batch = prepare_sequence(inputs, program.model, program.match, seed, say, reset_state)
        workload = _workload(program, batch, _events() if html else {})
        check = CoreCheck(
            source, ports, workload, align, bool(html), lambda done: progress(done, len(batch))
        )
        verdict = check.run()

    def compare_with(other: Program) -> TraceVerdict:
        again = _open(trace, radix, None)
        found = find_core(again, other.schedule.lanes, other.config.bus_bytes, scope, clock)
        return CoreCheck(again, found, _workload(other, batch, {}), align).run()

    if first := verdict.first_mismatch:
        foreign = check.foreign_words()
        refuse_other_program(source.path, program, verdict, foreign, compare_with)
        inexact = (entry for entry in program.inexact if entry.layer == first.layer_index)
        known = [entry.reason for entry in inexact if first.stage == "requant"]
        known += [FOREIGN_WORDS] * bool(foreign and any(foreign))
        verdict = replace(verdict, notes=(*verdict.notes, *known))
    return _with_page(verdict, html, source, program.model.name)


def _workload(
    program: Program, batch: Sequence[Sequence[Array]], events: Mapping[str, int]
) -> Workload:
    graph, dataflow, image = program.model.graph, dataflow_of(program), first_image(program)
    return Workload(graph, program.schedule, dataflow, batch, program.match, events, image)


@guarded()
def compare_stream(
    trace: PathLike,
    expected: Array | PathLike,
    *,
    data: str | None = None,
    valid: str | None = None,
    ready: str | None = None,
    clock: str | None = None,
    reset: str | None = None,
    radix: str | None = None,
    lanes: int | None = None,
    align: bool = False,
    html: PathLike | None = None,
    program: Program | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    reset_state: bool = False,
    say: Say = quiet,
) -> TraceVerdict:
    """Compare one stream in a trace with a tensor. The `program` that it is from sharpens hints."""
    _check_lanes(lanes)
    source, target = _open(trace, radix, html, data), _target(expected)
    if program:
        target = _located(target, program, inputs, seed, say, reset_state)
    ports = find_stream(source, Names(data, valid, ready, clock, reset))
    verdict = StreamCheck(source, ports, target, lanes, align).run(bool(html))
    return _with_page(verdict, html, source, target.name)


@guarded()
def compare_stages(
    trace: PathLike,
    model: Model | Program,
    inputs: Inputs = None,
    *,
    stages: Mapping[str, str],
    layer: int = 0,
    match: str | None = None,
    valid: str | Mapping[str, str] | None = None,
    ready: str | Mapping[str, str] | None = None,
    clock: str | None = None,
    reset: str | None = None,
    radix: str | None = None,
    lanes: int | None = None,
    align: bool = False,
    html: PathLike | None = None,
    seed: int = 0,
    reset_state: bool = False,
    say: Say = quiet,
) -> TraceVerdict:
    """Compare the stages of one layer in any design with golden, and each with what it got.

    `stages` names the signal of each. `valid` and `ready` are one name for all, or one by stage.
    """
    if isinstance(model, Program):
        match, model = match or model.match, model.model
    flags = [
        own if isinstance(own, Mapping) else dict.fromkeys(stages, own) for own in (valid, ready)
    ]
    _check_stages(stages, flags)
    _check_lanes(lanes)
    rule = golden_match(model, match)
    batch = prepare_sequence(inputs, model, rule, seed, say, reset_state)
    runs = _layer_runs(model, layer, batch, rule)
    if "acc" in stages and runs[0].golden.acc is None:
        raise InputError(
            f"{model.name}: layer {layer} has no integer sums; leave the stage acc out"
        )
    source, checks = None, {}
    for stage in filter(stages.__contains__, STAGES):
        if source is None or source.has_other_streams:
            source = _open(trace, radix, html, stages[stage])
        names = Names(stages[stage], flags[0].get(stage), flags[1].get(stage), clock, reset)
        ports, target = (
            find_stream(source, names, f"--stage {stage}"),
            stage_target(runs, layer, stage),
        )
        checks[stage] = StreamCheck(source, ports, target, lanes, align)
    assert source
    return _with_page(StageCheck(checks, runs).run(bool(html)), html, source, model.name)


def _check_stages(stages: Mapping[str, str], flags: Sequence[Mapping[str, object]]) -> None:
    known = f"use one of {', '.join(STAGES)}"
    if not stages:
        raise InputError(f"no stage has a signal, so there is nothing to compare; {known}")
    for stage in stages:
        if stage not in STAGES:
            raise InputError(f"there is no stage {quoted(stage)}; {known}")
    for stage in {stage for own in flags for stage in own} - set(stages):
        raise InputError(
            f"{quoted(stage)} has a valid or a ready, but no signal; give it a --stage"
        )


def _check_lanes(lanes: int | None) -> None:
    if lanes is not None and lanes < 1:
        raise InputError(f"a word cannot have {lanes} lanes; use 1 or more")


def _layer_runs(
    model: Model, index: int, batch: Sequence[Sequence[Array]], match: Match
) -> list[LayerRun]:
    graph = model.graph
    if not 0 <= index < len(graph.layers):
        remedy = f"give one from 0 to {len(graph.layers) - 1}" if graph.layers else "it has none"
        raise InputError(f"{model.name}: has no layer {index} that the four stages run; {remedy}")
    return [LayerRun.of(graph, infer(graph, tensors, match), index, match) for tensors in batch]


def _open(
    trace: PathLike,
    radix: str | None,
    html: PathLike | None,
    data: str | None = None,
) -> Source:
    if radix is not None and radix not in list(Radix):
        raise InputError(f"there is no radix {radix!r}; use one of {', '.join(Radix)}")
    if html:
        check_writable(Path(html))
    return open_trace(Path(trace), Radix(radix) if radix else None, data)


def _events() -> dict[str, int]:
    from zeropoint.isa.registers import EVENTS, Activity

    return {
        "array works" if name == Activity.WORKING else f"waits for {name}": EVENTS.fields[
            name
        ].offset
        for name in Activity
    }


def _with_page(
    verdict: TraceVerdict, html: PathLike | None, source: Source, against: str
) -> TraceVerdict:
    if html:
        from zeropoint.trace.page import render_page

        page = render_page(verdict, f"{source.path.name} ({source.kind})", Path(against).name)
        write_file(Path(html), page.encode(errors="backslashreplace"))
    return verdict


def _target(expected: Array | PathLike) -> Target:
    if isinstance(expected, np.ndarray | list | tuple):
        return Target(_codes(np.asarray(expected), "the expected array"), "the expected array")
    path = Path(expected)
    start = array_files.first_bytes(path, "expected tensor")
    if not start.startswith((array_files.NPZ_START, array_files.NPY_START[:1])):
        raise InputError(
            f'{path}: is not a .npy file; write one with "zeropoint golden --stages" or numpy.save'
        )
    tensor = array_files.read_array(path, "expected tensor")
    target = Target(_codes(tensor, str(path)), str(path))
    if named := _STAGE_FILE.fullmatch(path.name):
        return replace(target, layer=named[2], layer_index=int(named[1]), stage=named[3])
    return target


def _codes(tensor: Array, name: str) -> Array:
    if not tensor.size:
        raise InputError(f"{name}: has no values, so there is nothing to compare; give a tensor")
    if tensor.dtype.kind not in "iu":
        raise InputError(
            f"{name}: holds {tensor.dtype}, and a trace holds integers; "
            'give the codes, as "zeropoint golden --stages" writes them'
        )
    return np.ascontiguousarray(tensor)


def _located(
    target: Target, program: Program, inputs: Inputs, seed: int, say: Say, reset_state: bool
) -> Target:
    """With the layer and stage that give this tensor. Of equal ones, its file's name decides."""
    graph, match = program.model.graph, program.match
    batch = prepare_sequence(inputs, program.model, match, seed, say, reset_state)
    inferences = [infer(graph, tensors, match) for tensors in batch]
    places = [(n, stage) for n in range(len(inferences[0].layers)) for stage in STAGES[::-1]]
    for index, stage in sorted(places, key=lambda at: at != (target.layer_index, target.stage)):
        parts = [getattr(inference.layers[index], stage) for inference in inferences]
        if parts[0] is not None and np.array_equal(stack(parts).ravel(), target.tensor.ravel()):
            runs = tuple(LayerRun.of(graph, inference, index, match) for inference in inferences)
            return Target(stack(parts), target.name, runs[0].layer.name, index, stage, runs)
    raise InputError(
        f"{target.name}: is no stage of {program.model.name} for this input; give the --input "
        "and --match that it was made with, or leave --model out"
    )
