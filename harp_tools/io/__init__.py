"""One reader or writer for each outside format."""

__all__: list[str] = []
