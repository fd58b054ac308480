"""What a change can affect, from the sources alone."""
