"""Protocol files, list files and partitioning. No test here reads an image."""

import re
import tomllib
from dataclasses import fields, replace

import pytest

import ghfr
from ghfr.evaluation.protocol import TOML_TYPES_BY_KEY
from ghfr.evaluation.protocol_loader import BUILTIN_PROTOCOL_PATHS, read_protocol
from ghfr.evaluation.splits import get_subject_ids
from ghfr.model.presets import DEFAULT_PRESET
from support.cli_runner import run_cli
from support.partitioning import draw_partitions

CUSTOM_PRESET = replace(DEFAULT_PRESET, name="custom", hubs=None)


def make_samples(prefix, subject_count, images_per_modality=1, modalities=("photo", "sketch")):
    """Return samples of the subjects `prefix`-0, `prefix`-1 and so on, whose files do not exist."""
    return [
        ghfr.Picture(f"{prefix}/{i}-{modality}-{take}.jpg", f"{prefix}-{i}", modality)
        for i in range(subject_count)
        for modality in modalities
        for take in range(images_per_modality)
    ]


PAIRS_A, PAIRS_B = make_samples("a", 20), make_samples("b", 20)


def get_set_sizes(partition):
    return len(partition.reference_pairs), len(partition.training_pairs), len(partition.probes), len(partition.gallery)


def has_disjoint_subjects(partition):
    test_ids = get_subject_ids(partition.gallery + partition.probes)
    id_sets = [set(partition.reference_pairs), set(partition.training_pairs), test_ids]
    return len(set.union(*id_sets)) == sum(map(len, id_sets))


def write_protocol(directory, protocol):
    path = directory / "protocol.toml"
    path.write_text(protocol.to_toml(), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("name", "subject_counts", "expected_sizes"),
    [  # from section 4.1 of the G-HFR paper
        ("cufsf", {"pairs": 1194}, (250, 250, 694, 694)),
        ("cufs", {"pairs": 606}, (268, 0, 338, 338)),
        ("iiitd", {"pairs": 168, "fit": 123, "train": 140}, (123, 124, 168, 10168)),
        ("prip-vsgc", {"pairs": 123, "fit": 188, "train": 1194}, (123, 250, 123, 10123)),
        ("forensic", {"pairs": 168, "fit": 123}, (123, 112, 56, 10056)),
        ("casia", {"pairs": 725}, (100, 417, 208, 10208)),
        ("ustc-nvie", {"pairs": 129}, (60, 30, 39, 10039)),
        ("enlarged-gallery", {"pairs": 600}, (250, 0, 350, 10350)),
    ],
)
def test_builtin_protocol_gives_published_set_sizes(name, subject_counts, expected_sizes):
    protocol = read_protocol(name)
    images_per_modality = 2 if protocol.one_image else 1
    inputs = {setting: make_samples(setting, count, images_per_modality) for setting, count in subject_counts.items()}
    distractors = make_samples("distractor", protocol.published["distractors"], modalities=["photo"])
    (partition,) = draw_partitions(name, distractors=distractors, splits=1, **inputs)
    assert get_set_sizes(partition) == expected_sizes
    assert has_disjoint_subjects(partition)
    assert protocol.published.get("people", 350) == expected_sizes[2]
    with pytest.raises(ghfr.GhfrError, match="The protocol needs"):
        draw_partitions(name)


def test_cli_help_lists_all_builtin_protocols():
    help_text = run_cli("evaluate", "--help", COLUMNS="250").stdout
    assert set(BUILTIN_PROTOCOL_PATHS) <= set(re.findall(r"[\w-]+", help_text))


def test_partition_test_subjects_depend_on_seed_plus_index_and_not_on_fitting():
    pairs = make_samples("a", 600)
    partitions = draw_partitions(pairs=pairs, seed=7, splits=3)
    assert all(map(has_disjoint_subjects, partitions))
    assert len({frozenset(partition.reference_pairs) for partition in partitions}) == 3
    for settings in ({}, {"fit_pairs": 60}, {"fit": PAIRS_B}, {"no_pairs": True}):
        (partition,) = draw_partitions(pairs=pairs[::-1], seed=9, splits=1, test_pairs=350, **settings)
        assert get_subject_ids(partition.probes) == get_subject_ids(partitions[2].probes)


def test_one_image_samples_different_probes_in_each_partition():
    pairs = make_samples("a", 30, images_per_modality=3)
    first, second = draw_partitions(pairs=pairs, fit=make_samples("b", 10), one_image=True, splits=2)
    assert {probe.name for probe in first.probes} != {probe.name for probe in second.probes}


def test_deterministic_protocol_gives_one_partition():
    partitions = draw_partitions(pairs=make_samples("a", 30, images_per_modality=3), fit=make_samples("b", 10))
    assert [get_set_sizes(partition) for partition in partitions] == [(10, 0, 90, 90)]


@pytest.mark.parametrize(
    ("settings", "code", "message"),
    [
        (
            {"pairs": PAIRS_A, "fit": PAIRS_B + PAIRS_A[:2]},
            "bad_protocol",
            "1 subject is both fitted on and tested, such as 'a-0'",
        ),
        ({"pairs": PAIRS_A, "train": PAIRS_B + PAIRS_A[:2]}, "bad_protocol", "both fitted on and tested"),
        (
            {"fit": PAIRS_A, "gallery": PAIRS_B + PAIRS_A[:1], "probes": PAIRS_B},
            "bad_protocol",
            "both fitted on and tested",
        ),
        ({"pairs": PAIRS_A, "distractors": PAIRS_A[:1]}, "bad_protocol", "among the distractors"),
        ({"pairs": PAIRS_A, "fit_pairs": 21}, "too_few", "`fit_pairs` is 21, but only 20 pairs"),
        ({"pairs": PAIRS_A, "fit_pairs": 20}, "too_few", "The test set is too small"),
        ({"pairs": PAIRS_A, "test_pairs": 11}, "too_few", "`test_pairs` is 11, but only 10 pairs"),
        ({"pairs": PAIRS_A, "train_pairs": 2}, "too_few", "`train_pairs` resolves to 2"),
        ({"pairs": PAIRS_A, "splits": 0}, "bad_setting", "`splits` is 0"),
        ({"pairs": PAIRS_A, "seed": -1}, "bad_setting", "`seed` is -1"),
        ({"pairs": PAIRS_A, "no_pairs": True, "fit": PAIRS_B}, "bad_setting", "cannot be combined with `fit`"),
        ({"pairs": PAIRS_A, "gallery": PAIRS_B}, "bad_setting", "both `gallery` and `probes`"),
        ({"gallery": PAIRS_A, "probes": PAIRS_A}, "bad_setting", "no pairs with modality labels to fit on"),
        (
            {"fit": make_samples("c", 9), "gallery": PAIRS_A, "probes": PAIRS_B},
            "bad_protocol",
            "No probe's subject is in the gallery",
        ),
        ({"pairs": PAIRS_A, "split": 3}, "bad_protocol", "no setting 'split'"),
        ({"pairs": PAIRS_A, "methods": "lda"}, "bad_method", "Unknown method 'lda'"),
        ({"pairs": PAIRS_A, "by": "sex"}, "bad_setting", "no column 'sex'"),
        ({"pairs": PAIRS_A, "protocol": "feret"}, "no_file", "no protocol 'feret'"),
        ({}, "bad_setting", "Pass a manifest as `pairs`"),
    ],
)
def test_evaluate_invalid_settings_raise_before_reading_images(settings, code, message):
    with pytest.raises(ghfr.GhfrError, match=message) as error_info:
        ghfr.evaluate(**settings)
    assert error_info.value.code == code


def test_evaluate_no_pairs_with_small_gallery_raises_before_reading_images():
    with pytest.raises(ghfr.GhfrError, match="30 people or more"):
        ghfr.evaluate(PAIRS_A, no_pairs=True)


def test_toml_keys_cover_all_protocol_fields():
    assert list(TOML_TYPES_BY_KEY) == [field.name for field in fields(ghfr.Protocol)]


def test_protocol_file_round_trips_paths_and_custom_preset(tmp_path):
    protocol = read_protocol("forensic").changed(
        pairs=tmp_path / 'é "a" \\ 😀.csv', fit=tmp_path / "b.csv", distractors=[tmp_path], preset=CUSTOM_PRESET
    )
    restored = read_protocol(write_protocol(tmp_path, protocol))
    assert restored.to_json() == protocol.to_json()
    assert restored.preset == CUSTOM_PRESET


@pytest.mark.parametrize(
    "text",
    [
        "C:\\new\\u0041\\",
        "'''a''' \"\"\"b\"\"\"",
        "line\nfeed\r\nand\ttab",
        "delete\x7f escape\x1b",
        "next line\x85 separator\u2028 byte order mark\ufeff",
        "[table] key.name = value # comment",
        " é 顔 😀 ",
    ],
    ids=["backslashes", "quotes", "whitespace", "control-characters", "unicode-controls", "toml-syntax", "non-ascii"],
)
def test_protocol_file_round_trips_special_characters(tmp_path, text):
    protocol = ghfr.Protocol(
        description=text,
        pairs=tmp_path / f"{text}.csv",
        distractors=[tmp_path / text, tmp_path / text / "photos.csv"],
        methods={"ghfr": "ghfr", "external": tmp_path / f"{text}.npz"},
        embedding_share=0.25,
        by=[text],
        published={"result": text, text: {"nested": [1, 2.5]}},
    )
    assert tomllib.loads(protocol.to_toml()) == protocol.to_json()
    assert read_protocol(write_protocol(tmp_path, protocol)).to_json() == protocol.to_json()


def test_protocol_file_omits_null_published_values(tmp_path):
    protocol = ghfr.Protocol(published={"result": "90% at rank 1", "people": None})
    assert read_protocol(write_protocol(tmp_path, protocol)).published == {"result": "90% at rank 1"}


def test_protocol_with_single_strings_serializes_them_as_list_items():
    settings = ghfr.Protocol(ignore="hair", by="sex", methods="ghfr,pca").to_json()
    assert (settings["ignore"], settings["by"], settings["methods"]) == (["hair"], ["sex"], ["ghfr", "pca"])


def test_protocol_file_with_in_memory_setting_requires_it_again(tmp_path):
    protocol = read_protocol("forensic").changed(pairs=tmp_path / "a.csv", fit=PAIRS_B, distractors=[tmp_path])
    with pytest.raises(ghfr.GhfrError, match="needs `fit`: the list that was passed in Python"):
        ghfr.evaluate(protocol=write_protocol(tmp_path, protocol))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("splits = 'ten'", "must be an integer"),
        ("by = [1]", "array of strings"),
        ("fit_pair = 3", "no setting"),
        ("=", "line 1"),
    ],
)
def test_read_protocol_invalid_file_raises(tmp_path, content, message):
    path = tmp_path / "invalid.toml"
    path.write_text(content)
    with pytest.raises(ghfr.GhfrError, match=message) as error_info:
        read_protocol(path)
    assert error_info.value.code == "bad_protocol"


@pytest.fixture
def casia_directory(tmp_path):
    """A directory with the list files of two View 2 folds and of View 1, and no images."""
    for fold, first_id in ((1, 0), (2, 100), ("dev", 50)):
        training_ids, test_ids = range(first_id, first_id + 160), range(first_id + 160, first_id + 200)
        for prefix, subject_ids, image_count in (
            ("vis_train", training_ids, 2),
            ("nir_train", training_ids, 3),
            ("vis_gallery", test_ids, 1),
            ("nir_probe", test_ids, 4),
        ):
            spectrum = prefix[:3].upper()
            lines = [f"s1\\{spectrum}\\{subject:05}\\{i:03}.bmp" for subject in subject_ids for i in range(image_count)]
            (tmp_path / f"{prefix}_{fold}.txt").write_text("\r\n".join(lines))
    return tmp_path


def test_casia_view_2_gives_one_partition_per_fold(casia_directory):
    partitions = draw_partitions("casia-view2", casia=casia_directory, images="root")
    assert [get_set_sizes(partition) for partition in partitions] == [(150, 10, 160, 40)] * 2
    assert all(map(has_disjoint_subjects, partitions))
    probe = partitions[1].probes[0]
    assert (probe.path.as_posix(), probe.subject) == ("root/s1/NIR/00260/000.bmp", "00260")


def test_casia_list_with_wrong_suffix_resolves_to_existing_file(casia_directory):
    actual_path = casia_directory / "root/s1/NIR/00260/000.jpg"
    actual_path.parent.mkdir(parents=True)
    actual_path.touch()
    partitions = draw_partitions("casia-view2", casia=casia_directory, images=casia_directory / "root")
    assert partitions[1].probes[0].path == actual_path


def test_casia_malformed_list_raises(casia_directory):
    (casia_directory / "vis_gallery_2.txt").write_text("photo.jpg")
    with pytest.raises(ghfr.GhfrError, match="not a CASIA list file"):
        draw_partitions(casia=casia_directory, images="root")
