"""What the steps compute for one build. Knows nothing of doit."""
