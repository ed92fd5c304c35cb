"""Comparing enrolled photos to find copies of one image, mislabeled photos and aliases."""
