"""Loads kernels built by the host toolchain and runs them on NumPy arrays."""

import ctypes
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np


class Kernel:
    """One shard: `path` is its K.o, beside which lies K.json."""

    def __init__(self, path):
        self.path = Path(path)
        self.info = json.loads(self.path.with_suffix(".json").read_text())
        self.keys = [int(kernel["kernelName"].rpartition("_")[2]) for kernel in self.info["kernelList"]]
        self._library = load(self.path)

    def run(self, key, *tensors, tiling=b"", blocks=1):
        """Run every block in turn. `tensors` are the inputs, then the outputs, which are written in place."""
        assert all(tensor.flags.c_contiguous for tensor in tensors)
        tiling_data = ctypes.create_string_buffer(tiling)
        addresses = [*(tensor.ctypes.data for tensor in tensors), None, ctypes.addressof(tiling_data)]
        entry = self._library[f"{self.info['kernelName']}_{key}"]
        for block in range(blocks):
            entry((ctypes.c_void_p * len(addresses))(*addresses), block, blocks)


def load(*objects):
    """Link objects into a shared library and load it."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernel.so"
        subprocess.run([os.environ.get("CXX", "c++"), "-shared", *objects, "-lm", "-o", library], check=True)
        return ctypes.CDLL(library)


def store(values, dtype):
    """Values as a tensor of a CANN dtype. NumPy has no bfloat16, so that is held as its bits."""
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype)
    bits = np.asarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def values_of(tensor, dtype):
    """The inverse of `store`, in float64."""
    return ((tensor.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else tensor).astype(np.float64)
