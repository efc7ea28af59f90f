"""The real runtimes as oracles, and writers of model files for them."""
