"""Errors whose text is written for the user."""


class ResampleError(ValueError):
    """One sentence that names the value, the reason and, where there is one, the cure."""


class UsageError(ResampleError):
    """The command line is wrong whatever the input, so nothing is run."""
