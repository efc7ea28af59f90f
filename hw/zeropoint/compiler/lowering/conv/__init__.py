"""Convolutions, dense layers and products of matrices."""
