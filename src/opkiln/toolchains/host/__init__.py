"""Kernels built for the CPU, with the machine's C++ compiler."""
