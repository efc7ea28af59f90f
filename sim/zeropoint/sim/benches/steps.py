"""The kinds of step in a script for a user's design. Its writer does not import cocotb."""

IDLE, BEAT, RESET = range(3)
