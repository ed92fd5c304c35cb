"""The procedural face renderer."""

import cv2
import numpy as np
import pytest

from ghfr.demo.synthetic_faces import render_face

parametrize_modality = pytest.mark.parametrize("modality", ["photo", "sketch"])


def compute_edge_features(seed, modality):
    """Return the gradient magnitudes along each axis of the aligned inner face, as a unit vector."""
    image, landmarks = render_face(seed, modality)
    targets = np.array([(22, 30), (58, 30), (40, 52), (26, 68), (54, 68)], float)
    transform = np.linalg.lstsq(np.c_[landmarks, np.ones(5)], targets)[0].T
    crop = cv2.warpAffine(image[..., 1].astype(np.float32), transform, (80, 84))
    features = np.sqrt([cv2.GaussianBlur(np.abs(gradient), (0, 0), 2) for gradient in np.gradient(crop)]).ravel()
    return (features - features.mean()) / features.std() / features.size**0.5


@parametrize_modality
def test_render_face_depends_only_on_arguments(modality):
    image, landmarks = render_face(3, modality, 1)
    assert (image.shape, image.dtype) == ((300, 240, 3), np.uint8)
    assert (landmarks.shape, landmarks.dtype) == ((5, 2), np.float64)
    assert not np.array_equal(image, render_face(4, modality, 1)[0])
    assert not np.allclose(landmarks, render_face(3, modality, 2)[1])
    second_image, second_landmarks = render_face(3, modality, 1)
    assert np.array_equal(image, second_image)
    assert np.array_equal(landmarks, second_landmarks)


@parametrize_modality
def test_landmarks_are_ordered_and_on_pupils(modality):
    for seed in range(12):
        image, (left_eye, right_eye, nose, mouth_left, mouth_right) = render_face(seed, modality, capture_seed=seed)
        assert 48 < right_eye[0] - left_eye[0] < 62
        assert mouth_left[0] < nose[0] < mouth_right[0]
        assert max(left_eye[1], right_eye[1]) < nose[1] < min(mouth_left[1], mouth_right[1])
        for x, y in np.rint([left_eye, right_eye]).astype(int):
            assert image[y, x].max() < 100


def test_sketch_is_grayscale_with_white_background():
    for seed in range(12):
        sketch, _ = render_face(seed, "sketch")
        assert not np.ptp(sketch, axis=2).any()
        assert min(sketch[:4].min(), sketch[:200, :4].min(), sketch[:200, -4:].min()) > 235


def test_sketch_resembles_mated_photo():
    sketches, photos = (
        np.array([compute_edge_features(seed, modality) for seed in range(30)]) for modality in ("sketch", "photo")
    )
    similarities = (sketches - sketches.mean(0)) @ (photos - photos.mean(0)).T
    assert (similarities.argmax(1) == np.arange(30)).mean() > 0.4  # the chance level is 1/30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0, "thermal"), "modality"), ((-1, "photo"), "negative"), ((0, "photo", -1), "negative")],
)
def test_render_face_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        render_face(*arguments)
