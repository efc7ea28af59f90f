"""The files that `zeropoint verilog` writes."""

from collections.abc import Sequence

from zeropoint.driver.sources import driver_files
from zeropoint.errors import InputError
from zeropoint.model.tensor import Array
from zeropoint.program.program import Program
from zeropoint.program.zpx import encode_program
from zeropoint.progress import Say
from zeropoint.synth.c_program import program_source
from zeropoint.synth.designs import Design
from zeropoint.synth.port_page import port_page
from zeropoint.synth.project_files import project_files
from zeropoint.synth.testbench.block import block_testbench
from zeropoint.synth.testbench.core import core_testbench


def bundle_files(
    design: Design, program: Program | None, inputs: Sequence[Sequence[Array]], say: Say
) -> dict[str, bytes]:
    """The design's Verilog comes first. `inputs` holds the tensors of each of the inferences."""
    texts, binaries = {f"{design.top}.v": design.verilog()}, {}
    if design.block is None:
        texts |= driver_files()
    if program and design.block:
        texts |= block_testbench(design, program, inputs[0])
    elif program:
        texts |= core_testbench(program, inputs)
        binaries = {"program.bin": program.image, "program.zpx": encode_program(program)}
        try:
            texts["model.c"] = program_source(program, "model")
        except InputError as error:
            say(f"model.c is left out: {error}")
    texts |= project_files(design, list(texts))
    texts["ports.md"] = port_page(design, texts)
    return {name: text.encode() for name, text in texts.items()} | binaries
