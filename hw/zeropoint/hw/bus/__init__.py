"""AXI4 DMA and the AXI4-Lite register file."""
