"""The compilers, as makers of actions."""
