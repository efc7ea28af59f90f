"""Properties of the emitted Verilog, proved with SymbiYosys and ABC."""
