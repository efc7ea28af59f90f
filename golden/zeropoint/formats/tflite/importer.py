"""From a .tflite file's records to the graph."""

from zeropoint.errors import quoted
from zeropoint.formats.imported import QUANTIZE, REQUANTIZE, Imported, assemble, whole_model_error
from zeropoint.formats.notes import Notes
from zeropoint.formats.tflite.accounting import account_for_file, account_for_operator
from zeropoint.formats.tflite.converters import CONVERTERS
from zeropoint.formats.tflite.flatbuffer import RawModel, read_flatbuffer
from zeropoint.formats.tflite.folding import ARITHMETIC, fold_arithmetic, fold_movement
from zeropoint.formats.tflite.host import HOST_CONVERTERS, needs_host
from zeropoint.formats.tflite.host_limits import host_limits
from zeropoint.formats.tflite.kernel_limits import flag_kernel_limits, flag_limits
from zeropoint.formats.tflite.node import Node, Tensors
from zeropoint.formats.tflite.variables import VARIABLE_OPERATORS, Variables
from zeropoint.model.model import Shown
from zeropoint.model.operators import Operator, Origin, OutputShapeError
from zeropoint.model.tensor import UnsupportedError, require

_OTHER_ACCELERATORS = {"ethos-u": "an Arm Ethos-U, by Vela", "edgetpu-custom-op": "an Edge TPU"}


def import_tflite(source: bytes) -> Imported:
    raw = read_flatbuffer(source)
    _check_kind(raw)
    notes = Notes()
    tensors, variables = Tensors(raw.tensors, notes), Variables(raw, notes)
    operators: list[Operator] = []
    written = {index for operator in raw.operators for index in operator.outputs}
    for index, operator in enumerate(raw.operators):
        name = raw.tensors[operator.outputs[0]].name if operator.outputs else ""
        origin = Origin(index, operator.type, name or f"{operator.type.lower()}_{index}")
        try:
            if operator.type == "CUSTOM":
                raise UnsupportedError(f"it is the custom operator {quoted(operator.custom_code)}")
            node = Node(origin, operator, tensors)
            if operator.type in VARIABLE_OPERATORS:
                operators += variables.convert(node)
            elif not fold_arithmetic(node):
                is_known = operator.type in CONVERTERS or operator.type in HOST_CONVERTERS
                require(is_known or operator.type not in ARITHMETIC, "it runs only on constants")
                require(is_known, "zeropoint has no such operator")
                operators += fold_movement(node, _convert(node))
            _check_stateless(node, raw, written)
            account_for_operator(node)
            flag_kernel_limits(node)
        except UnsupportedError as error:
            notes.leave_out(origin, str(error))
    account_for_file(raw, notes, variables.called)
    kept = variables.kept()
    try:
        if notes.has_gaps:
            _list_other_subgraphs(raw, notes)
            return assemble((), (), operators, notes, {})
        inputs, outputs = ([tensors[index] for index in ends] for ends in (raw.inputs, raw.outputs))
        read = {*outputs, *(operand for operator in operators for operand in operator.operands)}
        unread = tensors.masks.keys() - read  # comparisons that the core makes for itself
        operators = [operator for operator in operators if operator.output not in unread]
        names = {raw.tensors[index].name for index in written}
        results = (operator.output for operator in operators)
        shown = {tensor: Shown(tensor.name) for tensor in results if tensor.name in names}
        operators += [variable.write_back() for variable in kept]
        return assemble(inputs, outputs, operators, notes, shown, [each.state for each in kept])
    except UnsupportedError as error:
        raise whole_model_error(error) from None


def _check_stateless(node: Node, raw: RawModel, written: set[int]) -> None:
    for index in node.raw.inputs:
        if index in node.states:
            readers = sum(operator.inputs.count(index) for operator in raw.operators)
            require(readers == 1, f"its state {quoted(raw.tensors[index].name)} has another reader")
        elif index != -1 and (tensor := raw.tensors[index]).is_variable and not tensor.content.size:
            require(
                index in written or index in raw.inputs,
                f"tensor {quoted(tensor.name)} is state (is_variable), which is not kept",
            )


def _list_other_subgraphs(raw: RawModel, notes: Notes) -> None:
    """A refused WHILE, IF or CALL_ONCE runs them, so their operators would be needed next."""
    for number, subgraph in enumerate(raw.other_subgraphs, 1):
        for index, kind in enumerate(operator.type for operator in subgraph.operators):
            if kind not in (*CONVERTERS, *HOST_CONVERTERS, *ARITHMETIC, *VARIABLE_OPERATORS):
                origin = Origin(index, kind, f"in subgraph {number}")
                notes.leave_out(origin, "zeropoint has no such operator")


def _convert(node: Node) -> list[Operator]:
    """Each operator works out its output's shape, so a dynamic one can be put right."""
    kind = node.raw.type
    on_host = kind not in CONVERTERS or (kind in HOST_CONVERTERS and needs_host(node))
    convert = (HOST_CONVERTERS if on_host else CONVERTERS)[kind]
    if on_host:
        flag_limits(node, host_limits(node))
    for index in node.raw.outputs:
        try:
            return convert(node)
        except OutputShapeError as error:
            if error.output is node.tensors[index]:
                node.tensors.resize(index, error.shape)
    return convert(node)


def _check_kind(raw: RawModel) -> None:
    """Name the kinds of model that no change of one operator would make run."""
    for operator in raw.operators:
        if accelerator := _OTHER_ACCELERATORS.get(operator.custom_code):
            raise UnsupportedError(
                f"is compiled for another NPU ({accelerator}); "
                "give the quantized model from before that step"
            )
    computed = {raw.tensors[index].type for op in raw.operators for index in op.outputs}
    if computed & {"int8", "uint8"}:
        return
    require("int16" not in computed, f"has 16-bit activations, and only 8 bits run; {REQUANTIZE}")
    if any(name.startswith("float") for name in computed):
        weights_only = any(tensor.type == "int8" for tensor in raw.tensors)
        require(not weights_only, f"is a float model with only its weights quantized; {REQUANTIZE}")
        raise UnsupportedError(f"is a float model; {QUANTIZE}")
