"""The vendor's toolkit."""
