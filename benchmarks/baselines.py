"""The dlib baseline, with the default settings of `face_recognition`, and a flat faiss index.

As a script, it embeds the images whose paths are the lines of LIST, and saves the embeddings as a .npy file:

    python benchmarks/baselines.py PROCESSES LIST OUTPUT
"""

import multiprocessing
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np
from PIL import Image
lazy import faiss

DLIB_INPUT_SIZE = 150
DLIB_EMBEDDING_SIZE = 128
# The mean positions of the eye centers, the nose tip and the mouth corners after dlib's alignment, measured on LFW.
DLIB_CANONICAL_LANDMARKS = np.array([(44.6, 45.5), (102.4, 45.5), (73.5, 78.4), (48.4, 103.6), (98.6, 103.6)])


@cache
def _load_dlib_models():
    """Return dlib's face detector, landmark predictor and embedding network."""
    model_directory = Path(find_spec("face_recognition_models").origin).with_name("models")
    return (
        dlib.get_frontal_face_detector(),
        dlib.shape_predictor(str(model_directory / "shape_predictor_5_face_landmarks.dat")),
        dlib.face_recognition_model_v1(str(model_directory / "dlib_face_recognition_resnet_model_v1.dat")),
    )


def embed_file(path):
    """Return the embedding of the first face in the image at `path`, float64 (128,), or zeros if there is none.

    `face_recognition` itself embeds every face in an image.
    """
    detector, landmark_predictor, network = _load_dlib_models()
    image = np.array(Image.open(path).convert("RGB"))
    bounding_boxes = detector(image, 1)
    if not bounding_boxes:
        return np.zeros(DLIB_EMBEDDING_SIZE)
    return np.array(network.compute_face_descriptor(image, landmark_predictor(image, bounding_boxes[0]), 1))


class DlibEmbedder:
    """dlib's network as a memoizing `ghfr.Embedder`. It holds the GIL, so threads may share it."""

    name = "dlib"

    def __init__(self):
        self._embeddings_by_digest = {}

    def embed(self, face):
        """Return the embedding of `face`, float64 (128,)."""
        if face.sha256 not in self._embeddings_by_digest:
            _, _, network = _load_dlib_models()
            crop = face.warp(DLIB_CANONICAL_LANDMARKS, DLIB_INPUT_SIZE, DLIB_INPUT_SIZE)
            self._embeddings_by_digest[face.sha256] = np.array(network.compute_face_descriptor(crop))
        return self._embeddings_by_digest[face.sha256]


def build_flat_index(vector_count, dimension):
    """Return an exact L2 faiss index of random vectors. Its search time does not depend on their values."""
    index = faiss.IndexFlatL2(dimension)
    index.add(np.random.default_rng(0).random((vector_count, dimension), np.float32))
    return index


def main():
    """Embed the listed images in a process pool."""
    process_count, list_path, output_path = sys.argv[1:]
    with multiprocessing.Pool(int(process_count)) as pool:
        np.save(output_path, pool.map(embed_file, Path(list_path).read_text().splitlines(), chunksize=8))


if __name__ == "__main__":
    main()
