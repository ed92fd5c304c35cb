"""Infrastructure for all other packages: errors, progress reporting, file I/O, thread pools and compiled kernels."""
