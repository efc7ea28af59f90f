"""Finds, installs and runs Verilator, Yosys and nextpnr."""
