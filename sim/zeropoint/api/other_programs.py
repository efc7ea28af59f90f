"""Telling a trace of another program from a trace of a core that fails."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from zeropoint.compiler.compile import compile_model
from zeropoint.errors import InputError
from zeropoint.isa.commands import COMMAND_BYTES
from zeropoint.isa.encoding import decode_commands
from zeropoint.program.program import Program
from zeropoint.trace.read_check import ForeignWords, Image
from zeropoint.trace.verdict import TraceVerdict

_VARIANTS = {
    "with --keep-channels": True,
    "without --keep-channels": False,
}
FOREIGN_WORDS = (
    "the core read bytes that are not this program's: check the memory, "
    "or give the .zpx file that was run as --model"
)
_DAMAGED_WORDS = 1  # so few are taken for a fault of the memory


def first_image(program: Program) -> Image:
    content = program.image_of(program.core_segments[0])
    return Image(content, (len(list(decode_commands(content))) + 2) * COMMAND_BYTES)


def refuse_other_program(
    trace: Path,
    program: Program,
    failed: TraceVerdict,
    foreign: ForeignWords | None,
    compare_with: Callable[[Program], TraceVerdict],
) -> None:
    """By what the core read, or where the trace lacks that, by a variant that fits it better.

    Other constants that a hint explains, as those of another --match, stay a mismatch.
    """
    if foreign and foreign.commands + foreign.constants * (not failed.hints) > _DAMAGED_WORDS:
        what = "commands" if foreign.commands else "weights or records"
        raise _refusal(trace, program, f"the core read other {what}")
    if foreign and not any(foreign) and len(program.core_segments) == 1:
        return
    verdicts = {how: compare_with(variant) for how, variant in _variants(program)}
    if better := [how for how, verdict in verdicts.items() if _gets_further(verdict, failed)]:
        how = max(better, key=lambda how: _place(verdicts[how]))
        raise _refusal(trace, program, f"its beats fit the model as compiled {how}")


def _refusal(trace: Path, program: Program, evidence: str) -> InputError:
    return InputError(
        f"{trace}: is of another program than that of {program.model.name} ({evidence}); "
        "give the .zpx file that was run as --model, or the --bandwidth that it was compiled for"
    )


def _variants(program: Program) -> Iterator[tuple[str, Program]]:
    """Those whose beats differ from the program's, and from each other's."""
    known = [program.schedule.stages]
    for how, keep_channels in _VARIANTS.items():
        if (options := replace(program.options, keep_channels=keep_channels)) != program.options:
            with suppress(InputError):
                variant = compile_model(program.model, program.config, program.match, options)
                if variant.schedule.stages not in known:
                    known.append(variant.schedule.stages)
                    yield how, variant


def _place(verdict: TraceVerdict) -> tuple[float, ...]:
    """The first mismatch's inference, layer and cycle. A pass comes after any."""
    if not (first := verdict.first_mismatch):
        return (math.inf,) * 3
    return first.inference or 0, first.layer_index or 0, first.cycle or math.inf


def _gets_further(verdict: TraceVerdict, failed: TraceVerdict) -> bool:
    """Both in time and by a layer, since a helper pass's beats fit any trace."""
    theirs, ours = verdict.first_mismatch, failed.first_mismatch
    assert ours
    if theirs is None:
        return True
    if theirs.layer_index is None or ours.layer_index is None:
        return False
    (*their_layer, their_cycle), (*our_layer, our_cycle) = _place(verdict), _place(failed)
    return their_layer > our_layer and their_cycle > our_cycle
