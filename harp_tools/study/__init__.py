"""What the notebooks share: presets, cached runs, the manifest, and the book runner."""
