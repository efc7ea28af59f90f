"""The ONNX importer, for QDQ and QOperator models."""
