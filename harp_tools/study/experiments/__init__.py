"""One module for each chapter that needs one, named after it."""
