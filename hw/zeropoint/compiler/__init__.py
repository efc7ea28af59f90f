"""From a graph to the image that the core reads, and the schedule of its beats."""
