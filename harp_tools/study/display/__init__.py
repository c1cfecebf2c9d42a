"""How results look on the page: tables, plots and prose."""
