"""Compressing on a GPU with nvCOMP. Nothing here is imported by a job on the CPU."""
