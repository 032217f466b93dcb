"""Readers and writers. `table` lists the formats, and `base` says what each provides."""
