"""Packages and installed vendor folders, and the host libraries that their kernels must fit."""
