"""The top-level functions that start from files: downloading, fitting, creating a gallery and verifying."""
