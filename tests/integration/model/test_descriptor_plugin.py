"""A patch descriptor that is added with public names only."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import ghfr
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_pairs, make_picture

PROBE = make_picture(103, "sketch")


class PixelDescriptor:
    def __init__(self, window_size):
        self.window_size = window_size

    def describe(self, image, tops, lefts):
        windows = sliding_window_view(image, (self.window_size, self.window_size))[np.ix_(tops, lefts)]
        pixels = windows.reshape(len(tops), len(lefts), -1)
        return pixels - pixels.mean(axis=2, keepdims=True)


def make_preset(descriptor, **feature_settings):
    return ghfr.Preset("custom", ghfr.Patches((ghfr.Feature(descriptor, **feature_settings),)))


@pytest.mark.parametrize(("window_size", "dimensions"), [(1, None), (3, None), (7, 13), (10, None)])
def test_model_loads_only_with_an_equivalent_descriptor(tmp_path, window_size, dimensions):
    model = ghfr.fit(make_pairs(range(12)), preset=make_preset(PixelDescriptor(window_size), dimensions=dimensions))
    model.save(tmp_path / "model")
    loaded_model = ghfr.Model.load(tmp_path / "model", using=[PixelDescriptor(5), PixelDescriptor(window_size)])
    photo = make_picture(103)
    assert ghfr.verify(PROBE, photo, loaded_model).score == ghfr.verify(PROBE, photo, model).score
    with pytest.raises(ghfr.GhfrError, match="list of instances"):
        ghfr.Model.load(tmp_path / "model", using=[PixelDescriptor])
    for plugins, message in (
        ([], "needs the Python descriptor 'PixelDescriptor'"),
        ([PixelDescriptor(5)], "other values"),
    ):
        with pytest.raises(ghfr.GhfrError, match=message) as error_info:
            ghfr.Model.load(tmp_path / "model", using=plugins)
        assert error_info.value.code == "no_descriptor"


def test_gallery_needs_the_descriptor_to_search(tmp_path):
    model = ghfr.fit(make_pairs(range(12)), preset=make_preset(PixelDescriptor(10), dimensions=32))
    gallery = ghfr.Gallery(tmp_path, model)
    gallery.enroll(map(make_picture, ENROLLED_SEEDS[:6]))
    ranking = get_ranking(gallery.search(PROBE))
    gallery.rebuild()
    assert (ranking[0][0], get_ranking(gallery.search(PROBE))) == (get_subject_id(103), ranking)
    with pytest.raises(ghfr.GhfrError, match="needs the Python descriptor"):
        ghfr.Gallery(tmp_path).search(PROBE)


@pytest.mark.parametrize("output", [np.ones((456, 8)), np.ones((19, 24, 8)), np.full((24, 19, 8), np.nan)])
def test_fit_rejects_descriptor_with_invalid_output(output):
    descriptor = type("InvalidDescriptor", (), {"describe": lambda *_: output})()
    with pytest.raises(ghfr.GhfrError, match="InvalidDescriptor returned an array"):
        ghfr.fit(make_pairs(range(6)), preset=make_preset(descriptor))
