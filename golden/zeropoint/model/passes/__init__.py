"""What is worked out from a graph, or changes one. The data are in the folder above."""
