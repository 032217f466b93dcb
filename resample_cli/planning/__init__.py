"""From a grid and a mapping to a plan, which is plain data. No voxel is read here."""
