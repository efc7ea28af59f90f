"""The `check` operations of StableHLO's tests, with the tolerances of its interpreter."""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.stablehlo.casts import as_tensor
from zeropoint.formats.stablehlo.node import Node
from zeropoint.formats.stablehlo.program import Operation
from zeropoint.model.checks import Check
from zeropoint.model.tensor import require

_TOLERANCES = {"check.eq": 1e-4, "check.expect_eq": 0.0, "check.expect_almost_eq": 1e-4}
_SETTINGS = {"tolerance", "min_ulp_difference", "max_ulp_difference"}
_CALLED: dict[str, dict[str, Any]] = {
    "check.expect_almost_eq": {"tolerance": 1e-3},
    "check.expect_close": {"max_ulp_difference": 3},
}


def check_name(operation: Operation) -> str | None:
    is_call = operation.name == "stablehlo.custom_call"
    name: str = operation.attribute("call_target_name") if is_call else operation.name
    return name if name.startswith("check.") else None


def read_check(node: Node, name: str) -> Check:
    operation, kind = node.operation, name.removesuffix("_const")
    require(kind in (*_TOLERANCES, "check.expect_close"), f"{name} is not a supported check")
    require(len(node.operands) == 1 + (kind == name), f"it has {len(node.operands)} operands")
    tensors = [as_tensor(node, index) for index in range(len(node.operands))]
    if kind != name:
        values = np.asarray(operation.attribute("value"))
        tensors.append(
            replace(
                tensors[0], shape=values.shape, dtype=values.dtype, quantization=None, data=values
            )
        )
    actual, expected = sorted(tensors, key=lambda tensor: tensor.data is not None)
    require(
        (actual.shape, actual.dtype) == (expected.shape, expected.dtype),
        "the two sides differ in shape or type",
    )
    actual = node.builder.as_output(node.origin, actual)
    settings = dict(operation.attributes if operation.name == name else _CALLED.get(name, {}))
    operation.read_attributes.update(_SETTINGS & settings.keys())
    origin = replace(operation.origin, type=name, name=actual.name)
    tolerance = settings.get("tolerance", _TOLERANCES.get(kind, 0.0))
    least, most = settings.get("min_ulp_difference", 0), settings.get("max_ulp_difference", 1)
    require(
        isinstance(tolerance, int | float) and isinstance(least, int) and isinstance(most, int),
        "its tolerance is no number",
    )
    if actual.dtype.kind != "f":
        return Check(origin, actual, expected)
    ulps = range(least, most + 1) if kind == "check.expect_close" else None
    return Check(origin, actual, expected, tolerance, ulps)
