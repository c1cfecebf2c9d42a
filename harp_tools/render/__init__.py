"""What pages and tables share: HTML, LaTeX, and how each metric is shown."""
