"""Host calls as C. A program carries the kernels that it calls, so the driver needs none of them.

A kernel is a `static` function named `zp_...` in a file of `kernels/`. Blank lines at the top
level part one from the next, and a kernel's comment and `#include` lines stand right above it.
It returns nothing, or an `int` that is not 0 if its operands have no result.
"""

import re
from collections.abc import Iterable
from functools import cache
from importlib import resources

import numpy as np

from zeropoint.driver.literals import array, braced, c_type, flat_array, number
from zeropoint.program.segments import Address, Argument, HostCall, HostKernel

_DEFINITION = re.compile(r"^static [^=(]*?\b(zp_\w+)\(", re.MULTILINE)


@cache
def kernel_sources() -> dict[str, str]:
    files = resources.files(__package__).joinpath("kernels").iterdir()
    texts = (file.read_text() for file in files if file.name.endswith(".c"))
    blocks = (block for text in texts for block in re.split(r"\n\n(?=\S)", text))
    return {found[1]: block.strip() for block in blocks if (found := _DEFINITION.search(block))}


def kernels_named(calls: Iterable[HostCall]) -> list[str]:
    given = (each for call in calls for each in (HostKernel(call.kernel), *call.arguments))
    return list(dict.fromkeys(each.name for each in given if isinstance(each, HostKernel)))


def kernel_definitions(calls: Iterable[HostCall]) -> list[str]:
    """Each after those that it uses, and guarded, as one file may include several programs."""
    sources, needed = kernel_sources(), dict[str, None]()

    def visit(name: str) -> None:
        code = re.sub(r"/\*.*?\*/", "", sources[name], flags=re.DOTALL)
        for used in re.findall(r"\bzp_\w+", code):
            if used != name and used in sources and used not in needed:
                visit(used)
        needed[name] = None

    for name in kernels_named(calls):
        visit(name)
    return [f"#ifndef HAS_{name}\n#define HAS_{name}\n{sources[name]}\n#endif" for name in needed]


def call_definition(name: str, call: HostCall) -> str:
    """Defines `name`, the `zp_call` that a step of kind ZP_STEP_CALL has as its table."""
    named = [(f"{name}_{n}", each) for n, each in enumerate(call.arguments)]
    tables = [flat_array(own, each) for own, each in named if isinstance(each, np.ndarray)]
    invoked = f"{call.kernel}({', '.join(_argument(*each) for each in named)})"
    can_fail = f"static int {call.kernel}(" in kernel_sources()[call.kernel]
    body = f"return {invoked};" if can_fail else f"{invoked};\n    return 0;"
    function = f"static int {name}_run(uint8_t *memory) {{\n    {body}\n}}"
    return "\n\n".join([*tables, function, array("zp_call", name, [braced([f"{name}_run"])])])


def _argument(table: str, argument: Argument) -> str:
    if isinstance(argument, Address):
        # The program's memory is aligned only to 4 bytes, so wider values are passed untyped.
        cast = f"({c_type(argument.dtype)} *)" if argument.dtype.itemsize <= 4 else ""
        return f"{cast}(void *)(memory + {int(argument.offset)})"
    if isinstance(argument, HostKernel):
        return argument.name
    if isinstance(argument, np.ndarray):
        return table
    return "0" if argument is None else number(argument)
