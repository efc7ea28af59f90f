"""The ports of a Verilog or SystemVerilog module, from the slang compiler."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyslang
from pyslang import ast, parsing, syntax

from zeropoint.errors import InputError, printable, quoted
from zeropoint.toolchain.hdl.ports import ArrayType, Module, Port, Type, Vector
from zeropoint.toolchain.hdl.sources import Sources, is_vhdl

_LENIENT = (
    ast.CompilationFlags.AllowUseBeforeDeclare
    | ast.CompilationFlags.AllowMergingAnsiPorts
    | ast.CompilationFlags.AllowHierarchicalConst
    | ast.CompilationFlags.AllowTopLevelIfacePorts
    | ast.CompilationFlags.IgnoreUnknownModules
    | ast.CompilationFlags.RelaxEnumConversions
)
_DIRECTIONS = {ast.ArgumentDirection.In: "input", ast.ArgumentDirection.Out: "output"}
_STAND_IN = "32"  # for a parameter with no value, so that the ports can be listed


class Parsed:
    """The sources as one unit. Only the top's ports have to elaborate."""

    def __init__(self, sources: Sources, macros: Iterable[str] = ()) -> None:
        self._sources, self._manager = sources, pyslang.SourceManager()
        options = parsing.PreprocessorOptions()
        options.predefines = [*macros, *(f"{k}={v}" for k, v in sources.defines.items())]
        options.additionalIncludePaths = [sources.path(own) for own in sources.include_folders]
        paths = [str(sources.path(file)) for file in sources.files if not is_vhdl(file)]
        self._tree = syntax.SyntaxTree.fromFiles(paths, self._manager, pyslang.Bag([options]))

    @property
    def files(self) -> list[Path]:
        """The sources, with all that they include."""
        paths = map(self._manager.getFullPath, self._manager.getAllBuffers())
        return sorted({path for path in paths if path.is_file()})

    def _nodes(self, kind: Any) -> list[Any]:
        found: list[Any] = []
        self._tree.root.visit(lookup_table={kind: found.append})
        return found

    def _declarations(self) -> dict[str, Any]:
        modules = self._nodes(syntax.SyntaxKind.ModuleDeclaration)
        return {module.header.name.valueText: module for module in modules}

    def tops(self) -> list[str]:
        """The modules with ports that no other such module uses. A test bench has none."""
        used = set()
        modules = {
            name: module
            for name, module in self._declarations().items()
            if module.header.ports and len(getattr(module.header.ports, "ports", [".*"]))
        }
        for module in modules.values():
            note = {syntax.SyntaxKind.HierarchyInstantiation: lambda n: used.add(n.type.valueText)}
            module.visit(lookup_table=note)
        if not modules and (errors := [own for own in self._tree.diagnostics if own.isError()]):
            raise self._error(errors[0])
        return [name for name in modules if name not in used]

    def module(self, top: str) -> Module:
        sources, declarations = self._sources, self._declarations()
        if top not in declarations:
            raise InputError(
                f"{sources.name}: the sources have no module {quoted(top)}; "
                f"give one of {printable(', '.join(declarations), 300) or 'theirs'}"
            )
        unset = [
            name for name in _without_default(declarations[top]) if name not in sources.parameters
        ]
        options = ast.CompilationOptions()
        options.flags, options.topModules = _LENIENT, {top}
        literals = dict.fromkeys(unset, _STAND_IN) | sources.literals
        options.paramOverrides = [f"{name}={value}" for name, value in literals.items()]
        compilation: Any = ast.Compilation(pyslang.Bag([options]))
        compilation.addSyntaxTree(self._tree)
        bodies = [instance.body for instance in compilation.getRoot().topInstances]
        symbols = [port for body in bodies for port in body.portList]
        if not bodies or any(own.type.isError for own in symbols if hasattr(own, "type")):
            raise self._error(next(own for own in compilation.getAllDiagnostics() if own.isError()))
        parameters = {
            own.name: None if own.name in unset else _text(own.value.__str__)
            for own in bodies[0].parameters
            if isinstance(own, ast.ParameterSymbol) and not own.isLocalParam
        }
        return Module(top, tuple(map(_port, symbols)), parameters)

    def _error(self, diagnostic: Any) -> InputError:
        manager = self._manager
        place = manager.getFullyOriginalLoc(diagnostic.location)
        file = f"{Path(manager.getFileName(place)).name}:{manager.getLineNumber(place)}"
        cause = _text(lambda: pyslang.DiagnosticEngine(manager).formatMessage(diagnostic))
        return InputError(
            f"{self._sources.name}: the design's ports cannot be read: "
            f"{printable(f'{file}: {cause}', 300)}; correct that, or add the source that it needs"
        )


def _text(written: Callable[[], str]) -> str:
    """Sources come in any encoding, and slang's bindings take all for UTF-8."""
    try:
        return written()
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def _without_default(module: Any) -> list[str]:
    declarators: list[Any] = []
    if module.header.parameters:
        module.header.parameters.visit(
            lookup_table={syntax.SyntaxKind.Declarator: declarators.append}
        )
    return [own.name.valueText for own in declarators if own.initializer is None]


def _port(symbol: Any) -> Port:
    if not isinstance(symbol, ast.PortSymbol):
        return Port(symbol.name, "inout", None)
    direction: Any = _DIRECTIONS.get(symbol.direction, "inout")
    return Port(symbol.name, direction, _type(symbol.type))


def _type(given: Any) -> Type | None:
    kind = given.canonicalType
    if isinstance(kind, ast.FixedSizeUnpackedArrayType | ast.PackedArrayType):
        element, ends = _type(kind.elementType), (kind.range.left, kind.range.right)
        if not kind.isIntegral or (element and element.width > 1):
            return element and ArrayType(*ends, element, kind.isIntegral)
        return Vector(*ends, kind.isSigned or None)
    if not kind.isIntegral:
        return None
    members = {
        own.name: (own.bitOffset, member)
        for own in (kind if isinstance(kind, ast.PackedStructType) else ())
        if isinstance(own, ast.FieldSymbol) and (member := _type(own.type))
    }
    return Vector(
        kind.bitWidth - 1, 0, kind.isSigned or None, kind.isPredefinedInteger, None, members
    )
