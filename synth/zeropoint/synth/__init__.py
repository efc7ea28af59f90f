"""Verilog for users, and the FPGA flows that measure it."""
