"""Digests, state, job slots, processes and the doit plugins. Knows nothing of Ascend."""
