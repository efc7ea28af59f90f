"""Every operator is in each place that it needs, and one that is not is refused by name."""

import ast
import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from support.graphs import chain, flat, make, on_rtl, program_of, random_codes, tensor
from zeropoint.api.models import golden_match
from zeropoint.compiler.host.calls import _call
from zeropoint.compiler.host.lowering import NoKernelError, lower_host
from zeropoint.compiler.lowering import LOWERINGS
from zeropoint.compiler.lowering.layers import CompileError
from zeropoint.compiler.lowering.movement import copies as moving
from zeropoint.compiler.lowering.movement.strided import Loop
from zeropoint.errors import InputError
from zeropoint.formats.onnx import writer as onnx_writer
from zeropoint.formats.stablehlo.writer import graph as stablehlo_writer
from zeropoint.formats.tflite import writer as tflite_writer
from zeropoint.golden import error_report, host, operators
from zeropoint.golden.network import infer
from zeropoint.golden.rules import RUNTIMES
from zeropoint.golden.rules.runtime import Rule, unscaled
from zeropoint.model import code_operators, movement
from zeropoint.model import operators as ops
from zeropoint.model.host_operators import PlainOperator
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.recurrent import LstmCell, LstmHidden, LstmStep
from zeropoint.program.stored_names import NAMES
from zeropoint.trace.diagnosis import LayerRun

PROJECT = Path(__file__).parents[2]
BASES = {ops.Operator, ops.Weighted, ops.Pool, ops.Binary, ops.HostOperator, movement.Movement}
BASES |= {PlainOperator, LstmStep}
ON_CODES = {"L2Normalize", "PairFunction", "RowProducts"}
STATEFUL = {"Copy", "LstmCell", "LstmHidden"}
# What a format has no operator for, or its importer spells with other classes.
NOT_IMPORTED = {
    "tflite": {"Bitcast", "Normalize", "RealSums"},
    "onnx": {"Bitcast", "Broadcast", "Normalize", "SquaredDifference", *ON_CODES, *STATEFUL},
    "stablehlo": {
        *("AveragePool", "Bilinear", "Gather", "MatMul", "Mean"),
        *("SquaredDifference", "Sum", "TransposedConv", *STATEFUL),
    },
}
# No writer has these, and their recipes are those of regress/model_files.
ONLY_IN_FILES = {*PlainOperator.__subclasses__(), LstmCell, LstmHidden, code_operators.Normalize}
ONLY_IN_FILES |= {getattr(code_operators, name) for name in ON_CODES}


def operator_classes(base=ops.Operator):
    kinds = (kind for child in base.__subclasses__() for kind in (child, *operator_classes(child)))
    return [kind for kind in dict.fromkeys(kinds) if kind not in BASES]


@cache
def names_in(package):
    """The names that a package's code uses, apart from its writer's."""
    (folder,) = PROJECT.glob(f"*/zeropoint/{package}")
    files = (file for file in folder.rglob("*.py") if "writer" not in str(file.relative_to(folder)))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    return {getattr(n, "id", None) or getattr(n, "attr", None) for n in nodes}


def table_of_rules(match):
    name = f"golden/rules/{match.name.lower()}"
    return f"{name}/__init__.py" if (PROJECT / "golden/zeropoint" / name).is_dir() else f"{name}.py"


def places(kind):
    """Each place that the class needs, and whether it is there."""
    name, on_host = kind.__name__, issubclass(kind, ops.HostOperator)
    found = {
        f"formats/{format}/converters.py": name in names_in(f"formats/{format}")
        for format, absent in NOT_IMPORTED.items()
        if name not in absent and (kind not in ONLY_IN_FILES or format != "stablehlo")
    }
    found["program/stored_names.py"] = kind in NAMES
    if on_host:
        found["golden/host.py"] = kind in host.run_on_host.registry or "_formula" in vars(kind)
        is_moved = issubclass(kind, movement.Movement)
        found["compiler/host/calls.py"] = is_moved or kind in _call.registry
    elif not issubclass(kind, movement.Reshape):  # which moves nothing
        found["compiler/lowering/__init__.py"] = kind in LOWERINGS
    if issubclass(kind, movement.Movement):
        return found
    for match in Match:
        found[table_of_rules(match)] = kind in RUNTIMES[match].rules
    if not on_host:
        found["golden/operators.py"] = kind in operators._compute.registry
        found["golden/error_report.py"] = kind in error_report._real_result.registry
    if kind in ONLY_IN_FILES:
        return found
    found["formats/stablehlo/writer/graph.py"] = kind in stablehlo_writer._write.registry
    found["regress/generator/layers.py"] = name in names_in("regress/generator")
    for format, writer in (("tflite", tflite_writer), ("onnx", onnx_writer)):
        if name not in NOT_IMPORTED[format]:
            found[f"formats/{format}/writer.py"] = kind in writer._write.registry
    return found


def assert_in_every_place(kind):
    missing = [place for place, is_there in places(kind).items() if not is_there]
    assert not missing, f"{kind.__name__} is missing from {', '.join(missing)}"


def documented_places():
    section = (PROJECT / "docs/development.md").read_text().split("## Adding an operator")[1]
    cells = re.findall(r"^\| (.*?) \|", section.split("\n## ")[0], re.MULTILINE)
    return set(re.findall(r"`(\S+/\S+\.py)`", " ".join(cells)))


@pytest.fixture
def new_class():
    """Makes operator classes, and takes them out of `Operator.__subclasses__()` afterwards."""
    before, made = operator_classes(), []

    def define(name, base, **members):
        made.append(type(name, (base,), members))
        return made[-1]

    yield define
    for kind in made:
        kind.__bases__ = (type("Retired", (), {}),)
    assert operator_classes() == before


@pytest.fixture
def mirror(new_class):
    return new_class("Mirror", movement.Movement, move=lambda _, operands: operands[0][::-1])


def model_of(kind, dtype=np.int8, **fields):
    source = tensor((6,), 0.5, 3, dtype)
    return Model("m", "tflite", b"", chain(make(kind, source, replace(source, name="y"), **fields)))


@pytest.mark.parametrize("kind", operator_classes(), ids=lambda kind: kind.__name__)
def test_an_operator_is_in_every_place_that_it_needs(kind):
    assert_in_every_place(kind)


def test_the_manual_lists_just_the_places_that_are_checked():
    checked = {*places(ops.Multiply), *places(ops.Softmax), "model/operators.py"}
    assert documented_places() == checked
    assert all(any(PROJECT.glob(f"*/zeropoint/{place}")) for place in checked)


@pytest.mark.parametrize(
    "base", [ops.Operator, ops.Weighted, ops.Pool, ops.Binary, ops.HostOperator, ops.Conv], ids=str
)
def test_a_new_operator_is_in_no_place_whatever_it_inherits(new_class, base):
    kind = new_class("Novelty", base)
    like = ops.Softmax if base is ops.HostOperator else ops.Multiply
    assert places(kind) == dict.fromkeys(places(like), False)
    with pytest.raises(AssertionError) as failure:
        assert_in_every_place(kind)
    assert all(place in str(failure.value) for place in places(like))


@pytest.mark.parametrize("match", list(Match))
def test_one_rule_that_is_left_out_is_named(monkeypatch, match):
    monkeypatch.delitem(RUNTIMES[match].rules, ops.Multiply)
    with pytest.raises(AssertionError, match=f"from {table_of_rules(match)}\n"):
        assert_in_every_place(ops.Multiply)


@pytest.mark.parametrize("match", list(Match))
@pytest.mark.parametrize("base", [ops.Operator, ops.HostOperator, ops.Requantize], ids=str)
def test_an_operator_without_a_rule_is_refused_by_name(new_class, base, match):
    model, reason = model_of(new_class("Novelty", base)), f"--match {match} has no rule for Novelty"
    with pytest.raises(InputError, match=reason):
        golden_match(model, match)
    with pytest.raises(CompileError) as refused:
        program_of(model.graph, match)
    assert [refusal.reason for refusal in refused.value.refusals] == [reason]


def test_a_rule_alone_gives_an_operator_no_result(new_class, monkeypatch):
    kind = new_class("Novelty", ops.Operator)
    monkeypatch.setitem(RUNTIMES[Match.EXACT].rules, kind, Rule(unscaled))
    graph, codes = model_of(kind).graph, random_codes((6,))
    with pytest.raises(CompileError, match="no lowering for Novelty"):
        program_of(graph, Match.EXACT)
    with pytest.raises(NotImplementedError, match="Novelty"):
        infer(graph, [codes], Match.EXACT)
    with pytest.raises(NotImplementedError, match="Novelty"):
        error_report._real_result(graph.operators[0], [codes], None)


def test_a_movement_needs_only_its_importers_and_its_lowering(mirror, monkeypatch):
    importers = [f"formats/{format}/converters.py" for format in NOT_IMPORTED]
    assert list(places(mirror)) == [
        *importers,
        "program/stored_names.py",
        "compiler/lowering/__init__.py",
    ]

    def lower(operator, context):
        return moving._copy(context, operator.input, [Loop(6, -1, 1)], source_start=5)

    monkeypatch.setitem(LOWERINGS, mirror, lower)
    graph = model_of(mirror).graph
    assert not any(program_of(graph, match).inexact for match in Match)
    golden = on_rtl(graph, [1, 2, 3, 4, 5, 6])
    assert flat(golden.outputs) == [6, 5, 4, 3, 2, 1]
    assert flat(LayerRun.of(graph, golden, 0, Match.LITERT).scaling.multipliers) == [1] * 6
    report = error_report.ErrorReport(graph)
    report.add(golden)
    assert (report.rows()[-1].values, report.rows()[-1].grid_error.largest) == (6, 0)


def test_the_host_copies_for_a_new_movement_and_refuses_one_that_fills(mirror, new_class):
    def steps(kind):
        return lower_host(program_of(model_of(kind, np.float32).graph)).steps

    (step,) = steps(mirror)
    assert (step.call.kernel, flat(step.call.arguments[0])) == ("zp_copy_axes", [6, -4, 4])
    shift = new_class("Shift", movement.Movement, move=lambda _, x: np.pad(x[0][:-1], (1, 0)))
    with pytest.raises(NoKernelError, match="fills only by padding"):
        steps(shift)


def test_the_writers_refuse_a_new_movement_by_name(mirror):
    model = model_of(mirror)
    for form in stablehlo_writer.FORMS:
        with pytest.raises(InputError, match="no form has Mirror"):
            stablehlo_writer.write_stablehlo(model, form)
    for write in (tflite_writer.write_tflite, partial(onnx_writer.write_onnx, fused=False)):
        with pytest.raises(NotImplementedError, match="Mirror"):
            write(model.graph)
