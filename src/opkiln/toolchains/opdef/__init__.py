"""Operator definitions, compiled against our own header and run."""
