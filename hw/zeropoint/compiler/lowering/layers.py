"""Every layer of a model to its kernels, or else one error that lists all that cannot be."""

from collections.abc import Sequence

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.lowering import lower
from zeropoint.compiler.lowering.context import Findings, Lowering
from zeropoint.errors import InputError
from zeropoint.golden.rules import inexact_reasons, missing_rules
from zeropoint.isa.config import Config
from zeropoint.model.layers import Layer
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.refusal import Refusal, describe_refusals
from zeropoint.model.tensor import UnsupportedError


class CompileError(InputError):
    """Operators that the importer accepted, but that the core's commands cannot express."""

    def __init__(self, model: Model, refusals: Sequence[Refusal]) -> None:
        super().__init__(f"{model.name}: {describe_refusals(refusals)}")
        self.refusals = tuple(refusals)


def lower_layers(
    model: Model, config: Config, match: Match
) -> tuple[dict[Layer, list[Kernel]], Findings]:
    kernels, findings = dict[Layer, list[Kernel]](), Findings(list(model.warnings))
    refusals = missing_rules(model, match)
    without_rule = {refusal.origin for refusal in refusals}
    for index, layer in enumerate(model.graph.layers):
        if layer.operator.origin not in without_rule:
            try:
                context = Lowering(index, layer, config, match, findings)
                kernels[layer] = lower(layer.operator, context)
            except UnsupportedError as error:
                refusals.append(Refusal(layer.operator.origin, str(error)))
    if refusals:
        raise CompileError(model, refusals)
    findings.inexact += dict.fromkeys(inexact_reasons(model, match))
    findings.inexact.sort(key=lambda entry: (entry.layer is None, entry.layer))
    return kernels, findings
