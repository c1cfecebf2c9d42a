"""The audit of a dictionary."""
