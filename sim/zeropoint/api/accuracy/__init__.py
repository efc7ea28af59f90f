"""How well a quantized model does: against labels, its float model, and its runtime."""
