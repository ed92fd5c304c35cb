"""Dense local descriptors, which share one pass over an image among all its patches."""
