"""Simulated near-infrared and thermal images of the synthetic subjects. They are image filters, not physical models."""

from dataclasses import replace

import cv2
import numpy as np

from support.synthetic_data import make_picture


def simulate_infrared_picture(seed, modality):
    """Return a second photo of the subject `seed`, filtered to resemble `modality`: "nir", or else thermal."""
    photo = make_picture(seed, "photo", 1)
    red, _, blue = photo.source.astype(np.float32).transpose(2, 0, 1) / 255
    if modality == "nir":
        # Skin and hair reflect alike, so only gradients show. On-axis lighting falls off with distance from the nose.
        y_offsets, x_offsets = np.indices(red.shape) - photo.landmarks[2, ::-1, None, None]
        gradient_magnitudes = np.hypot(*np.gradient(cv2.GaussianBlur(red, (0, 0), 3)))
        intensities = (0.5 + 15 * gradient_magnitudes) * np.exp(-(y_offsets**2 + x_offsets**2) / 110**2)
    else:
        # The eyes and the mouth are the warmest regions, and edges are blurred.
        intensities = cv2.GaussianBlur(1 - blue, (0, 0), 2)
    noisy_intensities = intensities + np.random.default_rng(seed).normal(0, 0.02, intensities.shape)
    return replace(photo, source=(255 * noisy_intensities.clip(0, 1)).astype(np.uint8), modality=modality)


def make_infrared_pairs(seeds, modality):
    """Return a photo and a simulated probe for each of `seeds`, in one flat list."""
    return [sample for seed in seeds for sample in (make_picture(seed), simulate_infrared_picture(seed, modality))]
