"""What the reporting commands work out. No kernel is compiled here."""
