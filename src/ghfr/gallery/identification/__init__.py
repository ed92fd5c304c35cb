"""The 1:N search pipeline."""
