"""Progress, messages and reports."""
