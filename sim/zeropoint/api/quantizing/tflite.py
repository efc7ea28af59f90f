"""ai-edge-quantizer, with int8 weights and activations."""

from functools import partial
from typing import Any

from zeropoint.api.accuracy.float_model import FloatModel
from zeropoint.api.quantizing.calibration import Calibration, Method
from zeropoint.errors import ToolError
from zeropoint.formats.tflite.flatbuffer import read_flatbuffer
from zeropoint.runtimes.oracles import rewritten, tflite_objects

try:
    from ai_edge_quantizer import calibrator, qtyping, quantizer, recipe, recipe_manager
    from ai_edge_quantizer.utils import qsv_utils
except ImportError:
    raise ToolError(
        'quantizing a .tflite file needs ai-edge-quantizer; run "pip install ai-edge-quantizer"'
    ) from None

_PIECE = 64


def _add_signature(model: Any) -> None:
    """The quantizer feeds a model by a signature's names, and reads each tensor with a size."""
    objects, graph = tflite_objects(), model.subgraphs[0]
    used = {int(index) for op in graph.operators for index in (*op.inputs, *op.outputs)}
    for tensor in (each for index, each in enumerate(graph.tensors) if index not in used):
        tensor.shape, tensor.shapeSignature, tensor.buffer = [0], None, 0  # left by --until
    inputs, outputs = (
        [objects.TensorMapT(f"{kind}_{n}", int(index)) for n, index in enumerate(indices)]
        for kind, indices in (("input", graph.inputs), ("output", graph.outputs))
    )
    model.signatureDefs = [objects.SignatureDefT(inputs, outputs, "serving_default")]


def _quantize(update: Any, floats: FloatModel, calibration: Calibration, integer_io: bool) -> bytes:
    has_signature = bool(read_flatbuffer(floats.source).signatures)
    source = floats.source if has_signature else rewritten(floats.source, _add_signature)
    model = tflite_objects().ModelT.InitFromPackedBuf(source)
    signature = min(model.signatureDefs, key=lambda each: each.subgraphIndex)
    by_index = {port.tensorIndex: port.name.decode() for port in signature.inputs}
    key, names = signature.signatureKey.decode(), [by_index[n] for n in model.subgraphs[0].inputs]
    settings, names_of = recipe_manager.RecipeManager(), qtyping.TFLOperationName
    settings.load_quantization_recipe(recipe.static_wi8_ai8())
    for edge in () if integer_io else (names_of.INPUT, names_of.OUTPUT):
        settings.add_quantization_config(".*", edge, algorithm_key="no_quantize")
    ranges = calibrator.Calibrator(source, num_threads=1, qsv_update_func=update)
    for piece in calibration.pieces(_PIECE):
        ranges.calibrate({key: [dict(zip(names, own, strict=True)) for own in piece]}, settings)
    tool = quantizer.Quantizer(bytearray(source), settings.get_quantization_recipe())
    result = tool.quantize(ranges.get_model_qsvs(), enable_progress_report=False)
    return bytes(result.quantized_model)


METHODS: dict[str, Method] = {
    "each tensor's least and greatest value": partial(_quantize, qsv_utils.min_max_update),
    "a moving average of each input's extremes": partial(
        _quantize, qsv_utils.moving_average_update
    ),
}
