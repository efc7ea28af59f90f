"""The search for the config that suits some models and an FPGA."""
