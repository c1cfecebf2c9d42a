"""How results look on the page: tables, plots and prose."""

__all__: list[str] = []
