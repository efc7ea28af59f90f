"""GHDL shows cocotb no port that is an array of vectors, so a new top has one for each element."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from zeropoint.toolchain import cache
from zeropoint.toolchain.hdl.ports import ArrayType, Module, Port
from zeropoint.toolchain.hdl.sources import Sources

TOP = "zeropoint_flat_top"
_MODES = {"input": "in", "output": "out", "inout": "inout"}


def port_name(path: Sequence[str | int]) -> str:
    """Of a port, or of one of its elements."""
    return "_at_".join(map(str, path)).replace("-", "minus")


def _elements(port: Port) -> Iterator[tuple[str, list[str]]]:
    """Each one's declaration and associations. Scalars, one by one, need no type of the user's."""
    kind, axes = port.type, []
    while isinstance(kind, ArrayType):
        axes.append(kind.indices)
        kind = kind.element
    for indices in product(*axes) if kind else ():
        assert kind
        name, formal = port_name((port.name, *indices)), port.name + port.selector
        declared, links = port.scalar, [f"{formal} => {name}".format(*indices, 0)]
        if kind.limits:
            declared += " range {} to {}".format(*kind.limits)
        elif formal.count("{}") > len(indices):
            declared += f"_vector({kind.width - 1} downto 0)"
            step = 1 if kind.left > kind.right else -1
            links = [
                f"{formal.format(*indices, kind.right + bit * step)} => {name}({bit})"
                for bit in range(kind.width)
            ]
        yield f"{name} : {_MODES[port.direction]} {declared}", links


def with_flat_top(sources: Sources, module: Module) -> Sources:
    """The same sources, if the top has no such port."""
    if not any(isinstance(port.type, ArrayType) for port in module.ports):
        return sources
    elements = [own for port in module.ports for own in _elements(port)]
    ports = ";\n    ".join(declaration for declaration, _ in elements)
    links = ",\n    ".join(link for _, own in elements for link in own)
    given = ", ".join(f"{own} => {module.parameters[own.lower()]}" for own in sources.parameters)
    text = f"""library ieee;
use ieee.std_logic_1164.all;

entity {TOP} is
  port (
    {ports});
end entity;

architecture flat of {TOP} is
begin
  design : entity work.{module.name} {f"generic map ({given}) " * bool(given)}port map (
    {links});
end architecture;
"""

    def write(folder: Path) -> None:
        (folder / f"{TOP}.vhd").write_text(text)

    path = cache.cached("tops", cache.digest(text), write) / f"{TOP}.vhd"
    return replace(sources, files=(*sources.files, str(path)), top=TOP, parameters={})
