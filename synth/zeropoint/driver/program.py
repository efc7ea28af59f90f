"""A program as one C file that needs no other to compile."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from zeropoint.compiler.host_steps import HostPlan, Step
from zeropoint.driver import templates
from zeropoint.errors import InputError
from zeropoint.model.operators import Operator
from zeropoint.model.partition import partition
from zeropoint.model.tensor import Array, Tensor, UnsupportedError
from zeropoint.program.memory_map import MemoryMap
from zeropoint.program.program import Program

FORMAT = 1
_TENSOR_TYPES = ("int8", "uint8", "int32", "float32")
_FLOAT_TYPES = {"float32": "float", "float64": "double"}
_NAME_LIMIT = 200  # bytes; C99 promises only so much of a string


def program_header() -> str:
    return templates.fill(__package__, "zeropoint_program.h", format=FORMAT)


def c_identifier(stem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() and name != "zp" else f"model_{name}".rstrip("_")


def program_source(program: Program, name: str) -> str:
    """Defines `name_program`, and `NAME_MEMORY_BYTES` for whoever includes it."""
    memory, graph = MemoryMap.of(program), program.model.graph
    parts, plan = partition(graph), HostPlan(memory, program.match)
    inputs = [_tensor(program, tensor, plan) for tensor in graph.inputs]
    _add_steps(program, parts.before, plan)
    before = len(plan.steps)
    _add_steps(program, parts.after, plan)
    outputs = [_tensor(program, tensor, plan) for tensor in graph.outputs]

    steps = list(enumerate(plan.steps))
    lists = {
        "inputs": ("zp_tensor", inputs),
        "outputs": ("zp_tensor", outputs),
        "steps": ("zp_step", [_step(step, f"{name}_table_{n}") for n, step in steps]),
    }
    regions = (f"{{{at}, {program.region_sizes[region]}}}" for region, at in memory.regions.items())
    fields = {
        "format": f"{FORMAT}",
        "image": f"{name}_image",
        "image_bytes": f"sizeof {name}_image",
        "memory_bytes": f"{name.upper()}_MEMORY_BYTES",
        "cycle_limit": f"{program.cycle_limit()}u",
        "regions": _braced(regions),
        "input_count": len(inputs),
        "output_count": len(outputs),
        "steps_before": before,
        "steps_after": len(steps) - before,
        **{field: f"{name}_{field}" if rows else "0" for field, (_, rows) in lists.items()},
    }
    sections = [
        f"/* A zeropoint program for config 0x{program.config.fingerprint:08X}, "
        f"match {program.match}. Generated; do not edit. */",
        program_header().partition("\n")[2].rstrip(),
        f"#define {name.upper()}_MEMORY_BYTES {plan.size}u",
        _table(f"{name}_image", np.frombuffer(program.image, np.uint8)),
        *(_table(f"{name}_table_{n}", step.table) for n, step in steps if step.table is not None),
        *(_array(kind, f"{name}_{field}", rows) for field, (kind, rows) in lists.items() if rows),
        f"extern const zp_program {name}_program;\nconst zp_program {name}_program = {{\n"
        + "".join(f"    /* {field} */ {value},\n" for field, value in fields.items())
        + "};",
    ]
    return "\n\n".join(sections) + "\n"


def _refusal(program: Program, what: object, cause: object) -> InputError:
    return InputError(
        f"{program.model.name}: {what} cannot be written as C: {cause}; "
        "take it out of the model, and do that step in your own code"
    )


def _add_steps(program: Program, operators: Sequence[Operator], plan: HostPlan) -> None:
    for operator in operators:
        try:
            plan.add(operator)
        except UnsupportedError as error:
            raise _refusal(program, operator.origin, error) from None


def _braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _string(text: str) -> str:
    """Octal escapes for all that could end the string, or be a trigraph."""
    content = text.encode(errors="replace")[:_NAME_LIMIT].decode("latin-1")
    return '"' + re.sub(r"[^A-Za-z0-9 _:;.,/-]", lambda c: f"\\{ord(c[0]):03o}", content) + '"'


def _tensor(program: Program, tensor: Tensor, plan: HostPlan) -> str:
    if tensor.dtype.name not in _TENSOR_TYPES:
        raise _refusal(program, tensor.label, f"the C driver has no type {tensor.dtype}")
    coding, scale, zero_point = tensor.quantization, 0.0, 0
    if coding is not None and coding.axis is None and not tensor.is_float:
        scale, zero_point = float(coding.scales[0]), int(coding.zero_points[0])
    kind = _string(tensor.name), f"ZP_{tensor.dtype.name.upper()}"
    shape = len(tensor.shape), _braced(tensor.shape or [0])
    place = plan.offset(tensor), tensor.size * tensor.dtype.itemsize
    return _braced([*kind, *shape, *place, f"{scale.hex()}f", zero_point])


def _step(step: Step, table: str) -> str:
    sizes = step.source, step.target, step.count, step.depth, step.width
    coding = int(step.input_signed), step.lowest, step.zero_point, float(step.factor).hex()
    return _braced([f"ZP_STEP_{step.kind}", *sizes, *coding, 0 if step.table is None else table])


def _array(kind: str, name: str, lines: Iterable[str]) -> str:
    return f"static const {kind} {name}[] = {{\n" + "".join(f"    {n},\n" for n in lines) + "};"


def _table(name: str, values: Array) -> str:
    if values.ndim == 2:
        return _array("zp_axis", name, map(_braced, values.tolist()))
    if kind := _FLOAT_TYPES.get(values.dtype.name):
        items, width = [value.hex() + "f" * (kind == "float") for value in values.tolist()], 4
    else:
        kind, digits = f"{values.dtype.name}_t", 2 * values.dtype.itemsize
        items, width = [f"0x{value:0{digits}x}" for value in values.tolist()], 32 // digits
    lines = (", ".join(items[start : start + width]) for start in range(0, len(items), width))
    return _array(kind, name, lines)
