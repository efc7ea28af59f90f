"""The user's own Verilog and VHDL: its ports, and its builds for cocotb."""
