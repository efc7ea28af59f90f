"""The regression of a user's own Verilog, which a small TOML file describes."""
