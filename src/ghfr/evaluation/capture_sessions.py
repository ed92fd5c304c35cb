"""Session-disjoint testing: excluding a probe's source photo from the gallery, as in operational use.

The manifest column `occasion` identifies a capture session. Images of one subject from the same session are a probe
and its source photo, or near-duplicates of them.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from ghfr.inputs.sample import Picture
from ghfr.inputs.text_normalization import normalize_metadata_value
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import format_count
from ghfr.runtime.notices import Notice

SESSION_COLUMN = "occasion"


def has_session_column(samples: Sequence[Picture]) -> bool:
    """Return whether any of `samples` has a value in `SESSION_COLUMN`.

    Raises:
        GhfrError: If a column's name looks like a misspelling of it. Ignoring that column would silently leave every
            source photo in the gallery.
    """
    columns = {column for sample in samples for column in sample.metadata}
    if similar_columns := get_close_matches(SESSION_COLUMN, columns - {SESSION_COLUMN}, cutoff=0.85):
        raise GhfrError(
            f"The column {similar_columns[0]!r} looks like a misspelling of {SESSION_COLUMN!r}. Rename it to "
            f"{SESSION_COLUMN!r}, or to a clearly different name.",
            code=ErrorCode.BAD_OCCASION,
        )
    return SESSION_COLUMN in columns


def select_disjoint_sessions(
    photos: Sequence[Picture], probes: Sequence[Picture], rng: np.random.Generator
) -> tuple[list[Picture], list[Picture]]:
    """Return the subsets of `photos` and `probes` in which no subject has a photo and a probe from the same session.

    A subject's gallery photos are those from sessions with no probe. If every session has a probe, `rng` selects one
    session for the gallery, and that session's probes are dropped.
    """
    photos_by_subject, probes_by_subject = _group_by_subject(photos), _group_by_subject(probes)
    excluded_samples = set[Picture]()
    for subject, subject_photos in photos_by_subject.items():
        if not (subject_probes := probes_by_subject.get(subject)):
            continue
        photo_sessions = sorted(set(map(_get_session_id, subject_photos)))
        gallery_sessions = set(photo_sessions) - set(map(_get_session_id, subject_probes))
        if not gallery_sessions:
            gallery_sessions = {photo_sessions[rng.integers(len(photo_sessions))]}
        excluded_samples |= {photo for photo in subject_photos if _get_session_id(photo) not in gallery_sessions}
        excluded_samples |= {probe for probe in subject_probes if _get_session_id(probe) in gallery_sessions}
    return (
        [photo for photo in photos if photo not in excluded_samples],
        [probe for probe in probes if probe not in excluded_samples],
    )


def create_session_notice(excluded_photo_count: int) -> Notice:
    """Return a notice that states `excluded_photo_count`, which reveals two spellings of one session's value."""
    if excluded_photo_count:
        return Notice(
            f"The occasion column excluded {format_count(excluded_photo_count, 'source photo')} of probes from the "
            "gallery.",
            NoticeCode.OTHER_OCCASION,
        )
    return Notice(
        "The occasion column excluded no photo from the gallery: no probe has the same value as a photo of its "
        "subject.",
        NoticeCode.NO_SHARED_OCCASION,
    )


def _group_by_subject(samples: Sequence[Picture]) -> dict[str | None, list[Picture]]:
    samples_by_subject = defaultdict(list)
    for sample in samples:
        samples_by_subject[sample.subject].append(sample)
    return samples_by_subject


def _get_session_id(sample: Picture) -> str:
    """Return the session of `sample`, with numbers normalized so that 7, 007 and 7.0 are equal."""
    value = normalize_metadata_value(sample.metadata.get(SESSION_COLUMN))
    if value is None:
        raise GhfrError(
            f"{sample.name} has no occasion value, so a probe could be matched with its source photo. Fill in that "
            "column for every tested image.",
            code=ErrorCode.BAD_OCCASION,
        )
    return re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", value)
