"""Transforms that registration tools write, read into one chain of matrices and fields."""
