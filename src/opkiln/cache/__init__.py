"""The content store, local and remote. Knows nothing of Ascend or doit."""
