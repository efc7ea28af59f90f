"""Whose arithmetic to reproduce."""

from enum import StrEnum


class Match(StrEnum):
    TFLITE_MICRO = "tflite-micro"
    LITERT = "litert"
    ONNXRUNTIME = "onnxruntime"
    STABLEHLO = "stablehlo"
    EXACT = "exact"


DEFAULT_MATCH = {
    "tflite": Match.TFLITE_MICRO,
    "onnx": Match.ONNXRUNTIME,
    "mlir": Match.STABLEHLO,
    "layer": Match.EXACT,
}
