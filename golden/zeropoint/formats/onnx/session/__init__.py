"""What ONNX Runtime's default session sees around each operator, which decides its kernel."""
