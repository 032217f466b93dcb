"""One module for each command: its options, as a typed request."""
