"""Pure readers and writers of CANN's files: no processes, no doit."""
