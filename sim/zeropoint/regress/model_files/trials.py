"""A seed of `--kind runtime`: its verdict, and for a failure the smallest file that shows it."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from zeropoint.isa.config import Config
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, show_shape, stack_outputs
from zeropoint.regress.model_files.judging import Claim, Fault, Judgement, judge, runtime_process
from zeropoint.regress.model_files.plans import Plan, random_plan
from zeropoint.regress.model_files.steps import Node, Value

_LISTED_VALUES = 12


@dataclass(frozen=True)
class Trial:
    """`group` is the same for failures of one runtime, operator, form and fault."""

    claim: Claim
    operators: frozenset[str]
    compared: int
    cause: str | None = None
    group: str | None = None


def _failure(plan: Plan, whole: Judgement, config: Config) -> tuple[Plan, Judgement] | None:
    """A bound is on one layer, so where others hide it, each step is also judged alone."""
    if whole.fault and whole.fault != Fault.BLAME:
        return plan, whole
    steps = (piece for piece in plan.pieces() if len(piece.kept) == 1) if whole.unchecked else ()
    judged = ((piece, judge(piece, config)) for piece in steps)
    return next((pair for pair in (*judged, (plan, whole)) if pair[1].fault), None)


def _shrink(
    plan: Plan, judgement: Judgement, config: Config, simpler: Callable[[Plan], Iterator[Plan]]
) -> tuple[Plan, Judgement]:
    """Take the first simpler plan that has the same fault, until none has."""
    for candidate in simpler(plan):
        if (found := judge(candidate, config)).fault == judgement.fault:
            return _shrink(candidate, found, config, simpler)
    return plan, judgement


def _summary(plan: Plan) -> str:
    forms = f" with {', '.join(plan.unusual_forms)}" if plan.unusual_forms else ""
    return " + ".join(plan.drawn_operators) + forms


def run_trial(seed: int, runtime: Match, config: Config) -> Trial:
    return try_plan(random_plan(seed, runtime), config)


def try_plan(plan: Plan, config: Config) -> Trial:
    runtime, judgement = plan.runtime, judge(plan, config)
    if failure := _failure(plan, judgement, config):  # perhaps an earlier file damaged the runtime
        runtime_process(runtime).renew()
        failure = _failure(plan, judge(plan, config), config)
    operators = frozenset((*plan.drawn_operators, *(node.operator for node in plan.file.nodes)))
    if failure is None:
        return Trial(judgement.claim, operators, judgement.compared)
    plain, found = _shrink(*failure, config, Plan.plainer)
    group = f"{runtime}: {_summary(plain)}: {found.fault}"
    return Trial(judgement.claim, operators, judgement.compared, f"{group}: {found.detail}", group)


def shrunk_files(seed: int, runtime: Match, config: Config) -> tuple[str, dict[str, bytes]]:
    """A summary of the smallest file that fails as the seed does, and the files to keep."""
    original = random_plan(seed, runtime)
    failure = _failure(original, judge(original, config), config)
    if failure is None:
        return "it passed when it was run again", {
            "report.txt": b"",
            original.name: original.file.source,
        }
    plain = _shrink(*failure, config, Plan.plainer)
    plan, found = _shrink(*plain, config, lambda plan: chain(plan.smaller(), plan.plainer()))
    arrays = {"input": plan.file.inputs, "golden": found.ours, "runtime": found.theirs}
    files = dict(_array_file(name, values) for name, values in arrays.items() if values)
    lines = [
        f"Shrunk to: {_summary(plan)}",
        *_describe(plan.file.nodes),
        "",
        f"Which fails with: {found.fault}: {found.detail}",
        *(f"check says: {reason}" for reason in found.said),
        f"Try: zeropoint sim {plan.name} --input {next(iter(files))} --match {runtime} "
        "--against-runtime",
        "",
        f"The seed's own file: {_summary(original)}",
        *_describe(original.file.nodes),
        "",
    ]
    files |= {plan.name: plan.file.source, "report.txt": "\n".join(lines).encode()}
    return f"{_summary(plan)}, {len(plan.file.source):,} bytes", files


def _array_file(name: str, inferences: Sequence[Sequence[Array]]) -> tuple[str, bytes]:
    arrays, content = stack_outputs(inferences), io.BytesIO()
    if len(arrays) == 1:
        np.save(content, arrays[0])
        return f"{name}.npy", content.getvalue()
    np.savez(content, *arrays)
    return f"{name}.npz", content.getvalue()


def _listed(values: object) -> str:
    flat = np.ravel(np.asarray(values)).tolist()
    numbers = " ".join(
        f"{n:.9g}" if isinstance(n, float) else str(n) for n in flat[:_LISTED_VALUES]
    )
    return numbers + " ..." * (len(flat) > _LISTED_VALUES)


def _describe_value(value: Value | None) -> str:
    if value is None:
        return "left out"
    parts = [f"{value.name} {value.dtype}{show_shape(value.shape)}"]
    if value.scale is not None:
        parts += [f"scale {_listed(value.scale)}", f"zero point {_listed(value.zero_point)}"]
    if value.data is not None:
        parts.append(f"values {_listed(value.data)}")
    return ", ".join([*parts, *(f"{name}={field}" for name, field in value.fields.items())])


def _describe(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        yield "  " + " ".join([node.operator, *(f"{k}={v}" for k, v in node.attributes.items())])
        yield from (f"    in  {_describe_value(value)}" for value in node.inputs)
        yield from (f"    out {_describe_value(value)}" for value in node.outputs)
