"""Shortlist entries for reports, and their lookup in a candidate list."""

from collections.abc import Sequence
from dataclasses import replace

from ghfr.cases.shortlist import Entry
from ghfr.search.results import Candidate


def create_unsaved_entry(subject: str | None, note: str) -> Entry:
    """Return a shortlist entry that belongs to no stored case. `subject` is None for an erased subject."""
    return Entry(id=0, probe=0, subject=subject, photo=None, listed=True, note=note)


def find_candidate(entry: Entry, candidates: Sequence[Candidate]) -> Candidate | None:
    """Return the candidate for `entry`, or None. If its image is shared, the entry's subject's photo is put first."""
    shared_image_candidates = [
        replace(candidate, photo=photo) for candidate in candidates for photo in candidate.other_photos
    ]
    match = entry.find_candidate([*candidates, *shared_image_candidates])
    if match is None:
        return None
    ranked_candidate = next(candidate for candidate in candidates if candidate.rank == match.rank)
    return ranked_candidate.with_photos([match.photo, *ranked_candidate.photos])
