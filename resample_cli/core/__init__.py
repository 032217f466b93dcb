"""Grids, filters, tap tables and operations as plain data. Only NumPy."""
