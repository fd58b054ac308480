"""ops.toml and the tree, read into frozen values."""
