"""The accelerator core: the four blocks, with the memories and control that feed them."""
