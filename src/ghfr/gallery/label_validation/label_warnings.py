"""Storing, listing and dismissing the label warnings that `label_checks` finds."""

from collections.abc import Collection, Iterable

from ghfr.gallery.results import Doubt, LabelWarningKind
from ghfr.gallery.storage.audit_entries import tag_subject_value
from ghfr.gallery.storage.catalog import label_warning_repository, photo_repository
from ghfr.gallery.storage.catalog.label_warning_repository import LabelWarningRow, WarningPair
from ghfr.gallery.storage.catalog.repository import Catalog

_SIMILARITY_DECIMALS = 3


def store_warnings(catalog: Catalog, rows: Iterable[LabelWarningRow]) -> list[Doubt]:
    """Store those of `rows` that neither repeat a warning nor were dismissed, and return them."""
    warnings = []
    for row in rows:
        if not _is_redundant(catalog, row):
            label_warning_repository.insert_warning(catalog, row)
            warnings.append(load_warning(catalog, row))
    return warnings


def load_warning(catalog: Catalog, row: LabelWarningRow) -> Doubt:
    """Return the warning `row` with its photos' records."""
    photo = catalog.get_photo(row.photo_id)
    other_photo = None if row.other_id == row.photo_id else catalog.get_photo(row.other_id)
    similarity = None if row.similarity is None else round(min(row.similarity, 1), _SIMILARITY_DECIMALS)
    return Doubt(row.kind, photo, other_photo, similarity)


def list_open_warnings(catalog: Catalog, offset: int = 0, limit: int = -1) -> list[Doubt]:
    """Return `limit` open warnings from `offset`, newest first with profiles last. A negative `limit` means all."""
    return [load_warning(catalog, row) for row in label_warning_repository.list_open_rows(catalog, offset, limit)]


def is_possibly_mislabeled(catalog: Catalog, photo_id: int) -> bool:
    """Return whether an open warning says that `photo_id` may not show its subject."""
    return bool(label_warning_repository.find_open_pairs(catalog, photo_id, "stranger"))


def is_alias_dismissed(catalog: Catalog, photo_id: int, other_id: int) -> bool:
    """Return whether a user has dismissed an alias warning between the subjects of `photo_id` and `other_id`."""
    return any(pair.is_dismissed for pair in _find_subject_alias_pairs(catalog, photo_id, other_id))


def find_counterparts(catalog: Catalog, photo_ids: Collection[int]) -> set[int]:
    """Return the ids of the other photos that share an open warning with one of `photo_ids`."""
    counterpart_ids = set[int]()
    for photo_id in photo_ids:
        for kind in "stranger", "alias":
            for pair in label_warning_repository.find_open_pairs(catalog, photo_id, kind):
                counterpart_ids |= {pair.photo_id, pair.other_id}
    return counterpart_ids.difference(photo_ids)


def find_possible_aliases(catalog: Catalog, subject_names: Collection[str]) -> set[tuple[str, str]]:
    """Return (name, alias) for each open alias warning between one of `subject_names` and a subject outside them."""
    names = set(subject_names)
    name_pairs = label_warning_repository.list_open_alias_names(catalog)
    name_pairs += [(second, first) for first, second in name_pairs]
    return {(name, alias) for name, alias in name_pairs if name in names and alias not in names}


def dismiss_warning(catalog: Catalog, photo_id: int, other_id: int) -> None:
    """Dismiss the warning about `photo_id` and `other_id`, in both orders, whether or not it is stored.

    For an alias, this also dismisses every other alias warning between the two subjects.
    """
    photos = catalog.get_photo(photo_id), catalog.get_photo(other_id)
    id_pairs = {(photo_id, other_id), (other_id, photo_id)}
    kind: LabelWarningKind
    if photo_id == other_id:
        kind = "profile"
    elif photos[0].subject == photos[1].subject:
        kind = "stranger"
    else:
        kind = "alias"
        id_pairs |= {(pair.photo_id, pair.other_id) for pair in _find_subject_alias_pairs(catalog, photo_id, other_id)}
    for first_id, second_id in id_pairs:
        label_warning_repository.insert_warning(catalog, LabelWarningRow(kind, first_id, second_id), is_dismissed=True)
    subjects = [tag_subject_value(photo.subject, photo.subject, photo.sha256) for photo in photos]
    catalog.log_action("dismiss", doubt=kind, subjects=subjects, photos=[photo_id, other_id])


def _is_redundant(catalog: Catalog, row: LabelWarningRow) -> bool:
    """Return whether `row` was dismissed, is stored in reverse order, or repeats an alias between two subjects."""
    stored_pair = label_warning_repository.find_warning(catalog, row.kind, row.photo_id, row.other_id)
    if stored_pair and stored_pair.is_dismissed:
        return True
    if row.kind == "stranger":
        return label_warning_repository.find_warning(catalog, row.kind, row.other_id, row.photo_id) is not None
    return row.kind == "alias" and bool(_find_subject_alias_pairs(catalog, row.photo_id, row.other_id))


def _find_subject_alias_pairs(catalog: Catalog, photo_id: int, other_id: int) -> list[WarningPair]:
    """Return the open and dismissed alias warnings between the subjects of `photo_id` and `other_id`."""
    return label_warning_repository.find_alias_pairs(
        catalog, photo_repository.find_owner_id(catalog, photo_id), photo_repository.find_owner_id(catalog, other_id)
    )
