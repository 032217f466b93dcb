"""The .json, .bval and .bvec beside an image, which follow it to its output."""
