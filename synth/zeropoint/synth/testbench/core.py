"""The core's testbench: a memory, a host that runs inferences, and golden's outputs."""

from collections.abc import Mapping, Sequence

from zeropoint.golden.network import infer
from zeropoint.isa import registers
from zeropoint.isa.registers import CONTROL_FIELDS, STATUS_FIELDS
from zeropoint.model.tensor import Array, Tensor
from zeropoint.program.memory_map import MEMORY_BASE, MemoryMap
from zeropoint.program.program import Program
from zeropoint.synth.designs import Design
from zeropoint.synth.testbench.frame import Vector, bench_files, fill, indented


def _calls(task: str, offsets: Mapping[Tensor, int]) -> str:
    return indented(3, (f"{task}({at}, {tensor.size});" for tensor, at in offsets.items()))


def _register_constants() -> str:
    lines = [f"localparam REG_{one.name} = 12'h{one.offset:03X};" for one in registers.REGISTERS]
    lines += [f"localparam CONTROL_{n.upper()} = {1 << bit.offset};" for n, bit in CONTROL_FIELDS]
    return indented(1, lines)


def core_testbench(program: Program, inputs: Sequence[Sequence[Array]]) -> dict[str, str]:
    """`inputs` holds each inference's tensors. The vectors are the codes at the core's edges."""
    memory = MemoryMap.of(program)
    given, expected = bytearray(), bytearray()
    for tensors in inputs:
        values = infer(program.model.graph, tensors, program.match).values
        given += b"".join(values[tensor].tobytes() for tensor in memory.inputs)
        expected += b"".join(values[tensor].tobytes() for tensor in memory.outputs)
    set_regions = [
        f"write_register(REG_{register.name}, {value});"
        for region, offset in memory.regions.items()
        for register, value in (
            (registers.REGION_BASE[region], f"BASE + {offset}"),
            (registers.REGION_SIZE[region], program.region_sizes[region]),
        )
    ]
    error = STATUS_FIELDS["error"]
    body = fill(
        "core.v",
        base=f"32'h{MEMORY_BASE:08X}",
        inferences=len(inputs),
        cycle_limit=f"32'd{program.cycle_limit()}",
        output_bytes=len(expected) // len(inputs),
        image_bytes=len(program.image),
        memory_bytes=memory.size,
        word_bytes=program.config.bus_bytes,
        registers=_register_constants(),
        error_bits=f"{error.offset + error.width - 1}:{error.offset}",
        set_regions=indented(2, set_regions),
        write_inputs=_calls("write_input", memory.inputs),
        check_outputs=_calls("check_output", memory.outputs),
    )
    contents = {"program": program.image, "input": bytes(given), "expected": bytes(expected)}
    vectors = [Vector(name, 8, content) for name, content in contents.items()]
    return bench_files(Design(program.config), vectors, body, fill("axi_memory.v"))
