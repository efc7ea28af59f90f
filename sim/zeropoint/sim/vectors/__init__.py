"""One layer's parameters and stages as memory files, for the user's own design."""
