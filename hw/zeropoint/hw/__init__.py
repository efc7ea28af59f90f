"""The accelerator in Amaranth, and the layouts that software shares with it."""
