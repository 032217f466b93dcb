"""Running a plan from a reader to a writer, in tiles that fit a memory budget."""
