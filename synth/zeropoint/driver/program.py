"""A program as one C file that needs no other to compile."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from zeropoint.driver import templates
from zeropoint.driver.calls import call_definition, kernels_for, own_kernels
from zeropoint.driver.literals import array, braced, flat_array
from zeropoint.errors import InputError
from zeropoint.isa.commands import COMMAND_BYTES, Region
from zeropoint.model.state import State
from zeropoint.model.tensor import Tensor
from zeropoint.program.host_code import Call, HostCode
from zeropoint.program.memory_map import region_offsets
from zeropoint.program.program import Program
from zeropoint.program.segments import HostSegment

C_FORMAT = 2
PROGRAM_HEADERS = ("zeropoint_program.h", "zeropoint_program_2.h")
_NOTES_BYTES = 64  # for the driver's own use, with the state's flag in the last
# For zp_load_in_place. C99 has no way to say it.
_ALIGN_IMAGE = f"#ifdef __GNUC__\n__attribute__((aligned({COMMAND_BYTES})))\n#endif\n"
_TENSOR_TYPES = {name: name.upper() for name in ("int8", "uint8", "int32", "float32", "int64")}
_TENSOR_TYPES["bool"] = "UINT8"
_NAME_LIMIT = 200  # bytes; C99 promises only so much of a string


def c_identifier(stem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() and name != "zp" else f"model_{name}".rstrip("_")


def source_of(program: Program, host: HostCode, name: str) -> str:
    """Defines `name_program`, and two sizes and the edges' codings for whoever includes it."""
    graph = program.model.graph
    calls = [step.call for step in host.steps] + [_reset(state) for state in graph.states]
    # The driver cleans its cache of what a reset has written.
    written = [(0, 0)] * len(host.steps)
    written += [(host.offsets[state.before], state.before.nbytes) for state in graph.states]
    tables = [f"{name}_call_{n}" for n in range(len(calls))]
    rows = [
        braced(["ZP_STEP_CALL", 0, *span, *[0] * 6, table])
        for span, table in zip(written, tables, strict=True)
    ]
    kernels = kernels_for(" ".join(kernel for call in calls for kernel in call.kernels))
    memory_bytes = host.memory_bytes + _NOTES_BYTES
    lists = {
        "inputs": ("zp_tensor", [_tensor(program, host, tensor) for tensor in graph.inputs]),
        "outputs": ("zp_tensor", [_tensor(program, host, tensor) for tensor in graph.outputs]),
        "steps": ("zp_step", rows),
    }
    offsets, _ = region_offsets(program.region_sizes)
    regions = (f"{{{at}, {program.region_sizes[region]}}}" for region, at in offsets.items())
    fields = {
        "format": C_FORMAT,
        "image": f"{name}_image",
        "image_bytes": f"sizeof {name}_image",
        "memory_bytes": f"{name.upper()}_MEMORY_BYTES",
        "cycle_limit": f"{program.cycle_limit()}u",
        "regions": braced(regions),
        "input_count": len(graph.inputs),
        "output_count": len(graph.outputs),
        "steps_before": 0,
        "steps_after": 0,
        "inputs": f"{name}_inputs" if graph.inputs else 0,
        "outputs": f"{name}_outputs",
        "steps": f"{name}_list_step",
    }
    headers = (templates.fill(__package__, header) for header in PROGRAM_HEADERS)
    sections = [
        f"/* A zeropoint program for config 0x{program.config.fingerprint:08X}, "
        f"match {program.match}. Generated; do not edit. */",
        *(header.partition("\n")[2].rstrip() for header in headers),
        f"#define {name.upper()}_MEMORY_BYTES {memory_bytes}u\n"
        f"#define {name.upper()}_IN_PLACE_BYTES {memory_bytes - offsets[Region.INPUT]}u"
        + _codings(f"{name.upper()}_INPUT", graph.inputs)
        + _codings(f"{name.upper()}_OUTPUT", graph.outputs),
        _ALIGN_IMAGE + flat_array(f"{name}_image", np.frombuffer(program.image, np.uint8)),
        *(own_kernels(kernel, name) for kernel in kernels),
        *(call_definition(name, *pair, host.offsets) for pair in zip(tables, calls, strict=True)),
        *(array(kind, f"{name}_{field}", rows) for field, (kind, rows) in lists.items() if rows),
        *_segment_list(program, host, name),
        f"extern const zp_program {name}_program;\nconst zp_program {name}_program = {{\n"
        + "".join(f"    /* {field} */ {value},\n" for field, value in fields.items())
        + "};",
    ]
    return "\n\n".join(sections) + "\n"


def _reset(state: State) -> Call:
    content = np.frombuffer(state.initial.tobytes(), np.uint8)
    return Call("zp_copy", state.before, content, len(content))


def _segment_list(program: Program, host: HostCode, name: str) -> list[str]:
    """The `zp_segments`, and the one step that points to it."""
    rows, first, given = [], 0, set[Tensor]()
    no_ranges = [_range(program, ())] * 2
    for segment, own_steps in zip(program.segments, host.segments, strict=True):
        if isinstance(segment, HostSegment):
            steps = f"{name}_steps + {first}" if own_steps else 0
            rows.append(braced([0, 0, len(own_steps), steps, *no_ranges]))
            first += len(own_steps)
        else:
            inputs = _in_region(program, segment.subgraph.inputs, Region.INPUT) - given
            results = _in_region(program, segment.subgraph.outputs, Region.OUTPUT)
            ranges = _range(program, inputs), _range(program, results)
            rows.append(braced([segment.image.start, len(segment.image), 0, 0, *ranges]))
            given |= inputs
    states = len(program.model.graph.states)
    reset = braced([0, 0, states, f"{name}_steps + {first}" if states else 0, *no_ranges])
    own = host.memory_bytes, reset, host.memory_bytes + _NOTES_BYTES - 1
    host_reads_image = bool(_in_region(program, program.slots, Region.PROGRAM))
    listed = braced([len(rows), f"{name}_segments", *own, int(host_reads_image)])
    pointer = braced(["ZP_STEP_CONSTANT", *[0] * 9, f"{name}_list"])
    return [
        array("zp_segment", f"{name}_segments", rows),
        array("zp_segments", f"{name}_list", [listed]),
        array("zp_step", f"{name}_list_step", [pointer]),
    ]


def _in_region(program: Program, tensors: Collection[Tensor], region: Region) -> set[Tensor]:
    return {tensor for tensor in tensors if program.slots[tensor].region is region}


def _range(program: Program, tensors: Collection[Tensor]) -> str:
    """The least `zp_range` that holds them all."""
    start = min((program.offsets[tensor] for tensor in tensors), default=0)
    end = max((program.offsets[tensor] + tensor.nbytes for tensor in tensors), default=0)
    return braced([start, end - start])


def refusal(program: Program, what: object, cause: object) -> InputError:
    return InputError(
        f"{program.model.name}: {what} cannot be written as C: {cause}; "
        "take it out of the model, and do that step in your own code"
    )


def _string(text: str) -> str:
    """Octal escapes for all that could end the string, or be a trigraph."""
    content = text.encode(errors="replace")[:_NAME_LIMIT].decode("latin-1")
    return '"' + re.sub(r"[^A-Za-z0-9 _:;.,/-]", lambda c: f"\\{ord(c[0]):03o}", content) + '"'


def _codings(prefix: str, tensors: Sequence[Tensor]) -> str:
    """Nine digits give a float32 back exactly."""
    return "".join(
        f"\n#define {prefix}_{position}_SCALE {tensor.scale:.8e}f"
        f"\n#define {prefix}_{position}_ZERO_POINT ({tensor.zero_point})"
        for position, tensor in enumerate(tensors)
        if tensor.has_one_scale
    )


def _tensor(program: Program, host: HostCode, tensor: Tensor) -> str:
    if tensor.dtype.name not in _TENSOR_TYPES:
        raise refusal(program, tensor.label, f"the C driver has no type {tensor.dtype}")
    scale, zero_point = (tensor.scale, tensor.zero_point) if tensor.has_one_scale else (0.0, 0)
    kind = _string(tensor.name), f"ZP_{_TENSOR_TYPES[tensor.dtype.name]}"
    shape = len(tensor.shape), braced(tensor.shape or [0])
    place = host.offsets[tensor], tensor.nbytes
    return braced([*kind, *shape, *place, f"{scale.hex()}f", zero_point])
