"""Self-checking testbenches in plain Verilog, and their vectors."""
