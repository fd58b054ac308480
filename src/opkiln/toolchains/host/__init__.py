"""Kernels built for the CPU, with the machine's C++ compiler."""

NO_KEY_SELECTED = "none of the requested tiling keys is in this kernel"
