"""The StableHLO importer. Only `parsing` needs MLIR itself."""
