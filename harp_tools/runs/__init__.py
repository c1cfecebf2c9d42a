"""Dictionary runs: their presets, fitting and scoring one, the cache, and the workers."""
