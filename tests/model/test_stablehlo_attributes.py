"""Every attribute of a StableHLO operation is used, harmless, flagged or refused by name."""

import pytest

from zeropoint.errors import InputError
from zeropoint.formats.load import import_file

CODES = "tensor<4x!quant.uniform<i8:f32, 0.5>>"


def file_of(*lines):
    body = "\n".join(lines).replace("T", CODES)
    text = f"func.func @main(%x: {CODES}) -> {CODES} {{\n{body}\nreturn %y : {CODES}\n}}"
    return import_file(text.encode(), "m.mlir")


def test_an_attribute_is_refused_unless_it_is_discardable():
    assert not file_of('%y = stablehlo.add %x, %x {mhlo.sharding = ""} : T').model().caveats
    file = file_of("%y = stablehlo.add %x, %x {wraps = true} : T")
    with pytest.raises(InputError, match=r"line 2 .*attribute wraps"):
        file.model()
    assert len(file.compiled_model().graph.operators) == 1


def test_operations_behind_a_refused_one_are_checked_too():
    file = file_of(
        "%a = stablehlo.atan2 %x, %x : T",
        "%b = stablehlo.add %a, %a : T",
        "%y = stablehlo.divide %a, %b : T",
    )
    assert [refusal.origin.index for refusal in file.quantized[0].refusals] == [2, 4]
