"""A channel that is added with public names only, beside the patch channel or alone."""

from dataclasses import replace

import numpy as np
import pytest

import ghfr
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_pairs, make_picture

PROBE = make_picture(103, "sketch")


class ThumbnailChannel:
    """Correlates horizontal gradients of downsampled crops. It learns nothing, so it is also its own settings."""

    name, share = "thumbnail", 0.1

    def require(self): ...

    def prepare(self, side): ...

    def fit(self, data):
        return self

    def load(self, arrays):
        return self, list(arrays["thumbnail.cohort"])

    def to_arrays(self, cohort):
        return {"thumbnail.cohort": np.array(cohort)}

    def encode(self, faces, side, excluded=()):
        gradients = [abs(np.diff(face.crop.reshape(25, 5, 20, 5).mean(axis=(1, 3)))).ravel() for face in faces]
        return [((values - values.mean()) / values.std()).astype(np.float32) for values in gradients]

    def index(self, photos):
        return {self.name: np.array(photos)}

    def indexes_like(self, other):
        return isinstance(other, ThumbnailChannel)

    def merge(self, older, newer):
        return {self.name: np.vstack([older.arrays[self.name], newer.arrays[self.name]])}

    def subset(self, photos, keep_mask):
        return {self.name: photos.arrays[self.name][keep_mask]}

    def score(self, photos, probes, patch_mask):
        return np.array([(photos.arrays[self.name] * probe).mean(axis=1) for probe in probes])

    def explain(self, photos, row_indices, probe, patch_mask):
        scores = self.score(photos, [probe], patch_mask)[0, row_indices]
        return ghfr.Trace(scores[:, None].repeat(456, axis=1), np.zeros(len(row_indices), bool))


class PrefilteredThumbnailChannel(ThumbnailChannel, ghfr.Channel):
    """The same channel with one of the optional members, and the inherited defaults for the others."""

    is_row_indexed = True


@pytest.mark.parametrize(
    ("patches", "channel_type"),
    [
        (ghfr.PRESETS["patches"].patches, ThumbnailChannel),
        (None, ThumbnailChannel),
        (None, PrefilteredThumbnailChannel),
    ],
    ids=["with-patches", "alone", "prefiltered"],
)
def test_channel_supports_every_gallery_operation(tmp_path, patches, channel_type):
    preset = ghfr.Preset("custom", patches, hubs=ghfr.HubCorrection(0.5, 3), others=(channel_type(),))
    ghfr.fit(make_pairs(range(12)), preset=preset).save(tmp_path / "model")

    def open_gallery():
        return ghfr.Gallery(tmp_path / "gallery", ghfr.Model.load(tmp_path / "model", using=[channel_type()]))

    for seeds in ENROLLED_SEEDS[:6], [*ENROLLED_SEEDS[6:], 0]:
        open_gallery().enroll(map(make_picture, seeds))
    gallery = open_gallery()
    gallery.remove(get_subject_id(100))
    ranking = get_ranking(gallery.search(PROBE))
    gallery.rebuild()
    assert get_ranking(gallery.search(PROBE)) == ranking
    gallery.remove(get_subject_id(0))  # a reference subject
    assert gallery.model.subjects == tuple(map(get_subject_id, range(1, 12)))
    assert gallery.model.fusion.supports_prefilter == (channel_type is PrefilteredThumbnailChannel)

    result = gallery.search(PROBE)
    best = result.candidates[0]
    assert best.subject == get_subject_id(103)
    assert [*best.channels] == ["patches", "thumbnail", "correction"][patches is None :]
    assert np.nanmean(gallery.explain(result)[0].map) == pytest.approx(best.score, abs=1e-3)
    assert gallery.check() == []

    case = ghfr.Cases(gallery).start("case-1")
    case.search(make_picture(150, "sketch"))
    gallery.enroll(make_picture(150))
    assert [alert.subject for alert in ghfr.Cases(gallery).watch().alerts] == [get_subject_id(150)]
    with pytest.raises(ghfr.GhfrError, match="needs the Python channel 'thumbnail'"):
        ghfr.Gallery(tmp_path / "gallery").search(PROBE)


def test_rebuild_reuses_the_index_of_an_equivalent_channel(tmp_path, monkeypatch):
    model = ghfr.fit(make_pairs(range(6)), preset=ghfr.Preset("custom", others=(ThumbnailChannel(),)))
    gallery = ghfr.Gallery(tmp_path, model)
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    expected_ranking = get_ranking(gallery.search(PROBE))
    with monkeypatch.context() as patch:
        patch.setattr(ThumbnailChannel, "encode", lambda *_, **__: pytest.fail("A photo was encoded again."))
        gallery.rebuild(replace(model, preset=replace(model.preset, name="renamed")))
    assert get_ranking(gallery.search(PROBE)) == expected_ranking


def make_variant(**members):
    return type("Variant", (ThumbnailChannel,), members)()


@pytest.mark.parametrize(
    ("others", "message"),
    [
        (ThumbnailChannel(), "give a tuple of instances"),
        ((ThumbnailChannel(), ThumbnailChannel()), "both stored as 'thumbnail'"),
        ((make_variant(merge=ghfr.Channel.merge, subset=None),), "members of Channel: merge, subset"),
        ((make_variant(load=None),), "members of ChannelSettings: load"),
        ((ThumbnailChannel(), make_variant(name="second")), "`to_arrays` returns the array 'thumbnail.cohort'"),
        *(
            ((make_variant(name=name),), f"`index` returns the array '{name}'")
            for name in ("photos", "people", "penalties", "token")
        ),
    ],
)
def test_fit_rejects_an_incomplete_or_conflicting_channel(others, message):
    with pytest.raises(ghfr.GhfrError, match=message):
        ghfr.fit(make_pairs(range(5)), preset=ghfr.Preset("custom", others=others))


def test_channel_with_a_used_name_gets_a_separate_term(tmp_path):
    channel = make_variant(name="patches")
    model = ghfr.fit(make_pairs(range(6)), preset=replace(ghfr.PRESETS["patches"], others=(channel,)))
    model.save(tmp_path / "model")
    loaded_model = ghfr.Model.load(tmp_path / "model", using=[channel])
    comparison = ghfr.verify(PROBE, make_picture(103), loaded_model)
    assert [*comparison.channels] == ["patches", "patches 2", "correction"]
    assert sum(comparison.channels.values()) == pytest.approx(comparison.score, abs=1e-5)
    assert (loaded_model.channels[1], comparison.score) == (channel, ghfr.verify(PROBE, make_picture(103), model).score)
