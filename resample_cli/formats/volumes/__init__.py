"""What NRRD, MetaImage, MGH and MRC share beyond `raw_volume`, which moves their voxels."""
