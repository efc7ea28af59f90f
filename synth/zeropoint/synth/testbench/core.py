"""The core's testbench: a memory, a host that runs inferences, and golden's outputs."""

from collections.abc import Mapping, Sequence

from zeropoint.golden.network import infer, starts_afresh
from zeropoint.isa import registers
from zeropoint.isa.commands import Region
from zeropoint.isa.registers import CONTROL_FIELDS, STATUS_FIELDS
from zeropoint.model.tensor import Array, Tensor
from zeropoint.program.memory_map import MEMORY_BASE, lay_out
from zeropoint.program.program import Program
from zeropoint.program.segments import CoreSegment
from zeropoint.synth.designs import Design
from zeropoint.synth.testbench.frame import Vector, bench_files, fill, indented


def _calls(offsets: Mapping[Tensor, int], task: str, tensors: Sequence[Tensor]) -> list[str]:
    return [f"{task}({offsets[tensor]}, {tensor.nbytes});" for tensor in tensors]


def _segment_calls(
    program: Program, offsets: Mapping[Tensor, int], segment: CoreSegment
) -> list[str]:
    return [
        *_calls(offsets, "write_input", program.host_inputs(segment)),
        f"run_core({segment.image.start}, {len(segment.image)});",
        *_calls(offsets, "check_output", segment.subgraph.outputs),
    ]


def _register_constants() -> str:
    lines = [f"localparam REG_{one.name} = 12'h{one.offset:03X};" for one in registers.REGISTERS]
    lines += [
        f"localparam CONTROL_{n.upper()} = {1 << bit.offset};"
        for n, bit in CONTROL_FIELDS.fields.items()
    ]
    return indented(1, lines)


def core_testbench(program: Program, inputs: Sequence[Sequence[Array]]) -> dict[str, str]:
    """`inputs` holds each inference's tensors. The vectors are the core's inputs and outputs."""
    regions, memory = lay_out(program.region_sizes, 0)
    offsets = {tensor: slot.address(regions) for tensor, slot in program.slots.items()}
    segments = program.core_segments
    given, expected = bytearray(), bytearray()
    graph = program.model.graph
    states = [state for state in graph.states if state.before in program.slots]
    for tensors in inputs:
        if starts_afresh(graph, tensors):
            given += b"".join(state.initial.tobytes() for state in states)
        values = infer(graph, tensors, program.match).values
        for segment in segments:
            given += b"".join(values[tensor].tobytes() for tensor in program.host_inputs(segment))
            expected += b"".join(values[tensor].tobytes() for tensor in segment.subgraph.outputs)
    set_regions = [
        f"write_register(REG_{register.name}, {value});"
        for region, offset in regions.items()
        if region is not Region.PROGRAM
        for register, value in (
            (registers.REGION_BASE[region], f"BASE + {offset}"),
            (registers.REGION_SIZE[region], program.region_sizes[region]),
        )
    ]
    error = STATUS_FIELDS.fields["error"]
    calls = [call for each in segments for call in _segment_calls(program, offsets, each)]
    body = fill(
        "core.v",
        base=f"32'h{MEMORY_BASE:08X}",
        inferences=len(inputs),
        cycle_limit=f"32'd{program.cycle_limit()}",
        output_bytes=len(expected) // len(inputs),
        image_bytes=len(program.image),
        memory_bytes=len(memory),
        program_offset=regions[Region.PROGRAM],
        word_bytes=program.config.bus_bytes,
        registers=_register_constants(),
        error_bits=f"{error.offset + error.width - 1}:{error.offset}",
        set_regions=indented(2, set_regions),
        resets_state=int(starts_afresh(graph, inputs[-1])),
        reset_state=indented(4, _calls(offsets, "write_input", [state.before for state in states])),
        segments=indented(3, calls),
    )
    contents = {"program": program.image, "input": bytes(given), "expected": bytes(expected)}
    vectors = [Vector(name, 8, content) for name, content in contents.items()]
    return bench_files(Design(program.config), vectors, body, fill("axi_memory.v"))
