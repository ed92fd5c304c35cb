"""Face detection, alignment and masking, which convert an input image to a `Face`."""
