"""Image decoders, which convert a file or an array to 8-bit RGB pixels. `reader` is the entry point."""
