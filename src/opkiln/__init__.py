"""Incremental, cached builds of Ascend operator kernels."""
