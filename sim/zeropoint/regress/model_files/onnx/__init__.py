"""Random .onnx files. They are drawn from the standard, and share nothing with the importer."""
