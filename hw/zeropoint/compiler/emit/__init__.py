"""From a plan to commands, their order, the image and the order of beats."""
