"""The forms that the passes hand on: views, kernels, their graph, and the plan."""
