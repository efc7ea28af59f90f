"""Simulation of the emitted Verilog: harnesses, benches and regressions."""
