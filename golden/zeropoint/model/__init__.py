"""The quantized graph that importers produce, and that golden and the compiler read."""
