"""Everything in harp-core that meets the outside: files, the book and the command line."""
