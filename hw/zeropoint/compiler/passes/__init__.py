"""Rewrites from kernels to kernels. None changes a result."""
