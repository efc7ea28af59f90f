"""Mutation testing: how many random faults in the emitted Verilog the tests of tests/hw catch."""
