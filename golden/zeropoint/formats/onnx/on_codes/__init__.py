"""Converters for the operators between DequantizeLinear and QuantizeLinear, by family."""
