"""One module for each chapter that needs one, named after it."""

__all__: list[str] = []
