"""Host calls as C. A program carries the kernels that it calls, so the driver needs none of them.

A kernel is a `static` function named `zp_...` in a file of `kernels/`. Blank lines at the top
level part one from the next, and a kernel's comment and `#include` lines stand right above it.
It returns nothing, or an `int` that is not 0 if its operands have no result.
"""

import re
from collections.abc import Mapping
from functools import cache
from importlib import resources

import numpy as np

from zeropoint.driver.literals import array, braced, c_type, flat_array, number
from zeropoint.model.tensor import Tensor
from zeropoint.program.host_code import Argument, Call, Kernel, Walk

_DEFINITION = re.compile(r"^static [^=(]*?\b(zp_\w+)\(", re.MULTILINE)


@cache
def kernel_sources() -> dict[str, str]:
    files = resources.files(__package__).joinpath("kernels").iterdir()
    texts = (file.read_text() for file in files if file.name.endswith(".c"))
    blocks = (block for text in texts for block in re.split(r"\n\n(?=\S)", text))
    return {found[1]: block.strip() for block in blocks if (found := _DEFINITION.search(block))}


def _named(text: str) -> list[str]:
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    return [name for name in re.findall(r"\bzp_\w+", code) if name in kernel_sources()]


def kernels_for(code: str) -> list[str]:
    """The definitions of those that this code calls, each after those that it uses."""
    sources, needed = kernel_sources(), dict[str, None]()

    def visit(name: str) -> None:
        for used in _named(sources[name]):
            if used != name and used not in needed:
                visit(used)
        needed[name] = None

    for name in _named(code):
        visit(name)
    return [sources[name] for name in needed]


def own_kernels(code: str, program: str) -> str:
    """With the program's name before each, as one file may include programs of several releases."""
    return re.sub(
        r"\bzp_\w+", lambda name: f"{program}_" * (name[0] in kernel_sources()) + name[0], code
    )


def call_definition(program: str, name: str, call: Call, offsets: Mapping[Tensor, int]) -> str:
    """Defines `name`, the `zp_call` that a step of kind ZP_STEP_CALL has as its table."""
    tables: list[str] = []

    def text(argument: Argument) -> str:
        if isinstance(argument, Tensor) and argument.data is None:
            # The program's memory is aligned only to 4 bytes, so wider values are passed untyped.
            cast = f"({c_type(argument.dtype)} *)" if argument.dtype.itemsize <= 4 else ""
            return f"{cast}(void *)(memory + {int(offsets[argument])})"
        if isinstance(argument, Tensor):
            return text(argument.data)
        if isinstance(argument, Walk):
            return text(np.append(argument.axes, 0).astype(np.uint32))
        if isinstance(argument, Kernel):
            return f"{program}_{argument.name}"
        if isinstance(argument, np.ndarray):
            tables.append(flat_array(table := f"{name}_{len(tables)}", argument))
            return table
        return "0" if argument is None else number(argument)

    invoked = f"{program}_{call.kernel}({', '.join(map(text, call.arguments))})"
    can_fail = f"static int {call.kernel}(" in kernel_sources()[call.kernel]
    body = f"return {invoked};" if can_fail else f"{invoked};\n    return 0;"
    function = f"static int {name}_run(uint8_t *memory) {{\n    {body}\n}}"
    return "\n\n".join([*tables, function, array("zp_call", name, [braced([f"{name}_run"])])])
