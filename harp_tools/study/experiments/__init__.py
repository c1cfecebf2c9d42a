"""Private steps of the chapters: those that are long, shared, or run by workers."""
