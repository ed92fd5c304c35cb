"""Input handling: discovery of samples in files, directories and manifests, and image decoding."""
