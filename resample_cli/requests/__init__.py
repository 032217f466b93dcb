"""A module for each command's options, which check themselves, and the plans that they make."""
