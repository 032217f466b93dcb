"""The signals that end a run. This imports little, as their handlers are set before NumPy loads."""

from signal import SIGHUP, SIGINT, SIGTERM

ENDING_SIGNALS = SIGINT, SIGTERM, SIGHUP
