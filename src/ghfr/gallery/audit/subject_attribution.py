"""Attributing file names and filters to the subjects whom they may identify, so that erasure reaches them."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

from ghfr.gallery.storage import digests
from ghfr.gallery.storage.audit_entries import ErasableValue, tag_value
from ghfr.gallery.storage.catalog import metadata_index, subject_lookup
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.inputs.text_normalization import casefold_text
from ghfr.metadata import categorical_matching

_MAX_IDENTIFIED_SUBJECTS = 3  # a metadata value that no more subjects share identifies them, as a name does
_MIN_VALUE_LENGTH = 3  # characters
_MAX_TERM_COUNT = 12  # words or options that are looked up for one text


def attribute_file_name(catalog: Catalog, file_name: str, image_sha256: str = "") -> list[str]:
    """Return the digests of the subjects whom a probe's `file_name` or `image_sha256` may identify, likeliest first.

    A probe is often named after the person sought, and may be an enrolled photo. The list is never empty: the name's
    stem counts as a subject, since one may be enrolled under it later.
    """
    stem = PureWindowsPath(file_name).stem
    terms = [stem, *re.findall(r"[^\W_]+", stem)[:_MAX_TERM_COUNT]]
    subject_names = [
        *catalog.find_subjects_with_image(image_sha256),
        *(subject_name for term in terms for subject_name in subject_lookup.find_name_collisions(catalog, term)),
        *_find_subjects_by_rare_values(catalog, terms),
        stem,
    ]
    return _compute_unique_digests(subject_names)


def tag_file_name(catalog: Catalog, file_name: str, image_sha256: str = "") -> ErasableValue:
    """Return `file_name` as an audit value that is erased with any subject that `attribute_file_name` finds."""
    return tag_value(file_name, *attribute_file_name(catalog, file_name, image_sha256))


def tag_filter_condition(catalog: Catalog, condition: str) -> ErasableValue:
    """Return the filter `condition` as an audit value that is erased with any subject whom its operand identifies."""
    operand = re.split(r"[=<>]+", condition, maxsplit=1)[-1].replace('"', "")
    terms = [operand, *operand.split(",")[:_MAX_TERM_COUNT]]
    return tag_value(condition, *_compute_unique_digests(_find_subjects_by_rare_values(catalog, terms)))


def _compute_unique_digests(subject_names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(digests.hash_subject, subject_names)))


def _find_subjects_by_rare_values(catalog: Catalog, terms: Iterable[str]) -> list[str]:
    """Return the subjects who have one of `terms` as a metadata value or as its first word, if few subjects do."""
    values = [value for value in dict.fromkeys(map(casefold_text, terms)) if len(value) >= _MIN_VALUE_LENGTH]
    subject_names = []
    for column_name in metadata_index.list_column_names(catalog):
        for value in values:
            if categorical_matching.parse_categories(column_name, value):  # a sex, race or color identifies nobody
                continue
            matches = metadata_index.find_subjects_by_leading_word(
                catalog, column_name, value, _MAX_IDENTIFIED_SUBJECTS + 1
            )
            if len(matches) <= _MAX_IDENTIFIED_SUBJECTS:
                subject_names += matches
    return subject_names
