"""Fills the kernel cache by running each pipeline once on a few synthetic faces. `make kernels` runs it."""

import logging
import tempfile
from dataclasses import replace

import ghfr
from ghfr.backbones import sface
from support.synthetic_data import get_subject_id, make_pairs, make_picture


def compile_kernels(preset):
    with tempfile.TemporaryDirectory() as directory:
        gallery = ghfr.Gallery(directory, ghfr.fit(make_pairs(range(6)), preset=preset))
        gallery.enroll(map(make_picture, range(5, 8)))
        gallery.explain(gallery.search(make_picture(6, "sketch"), ignore="hair"))
        gallery.remove(get_subject_id(5))


if __name__ == "__main__":
    logging.getLogger("ghfr").setLevel(logging.ERROR)
    compile_kernels("patches")
    default = ghfr.PRESETS["default"]
    compile_kernels(default if sface.WEIGHTS.is_cached else replace(default, network=None))
