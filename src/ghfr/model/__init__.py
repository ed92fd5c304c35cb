"""Presets, fitting, score fusion and the model file."""
