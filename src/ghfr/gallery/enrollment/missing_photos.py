"""Planning a sync: finding the enrolled photos and subjects that are missing from a full export."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ghfr.gallery.enrollment.photo_retention import partition_missing_photos
from ghfr.gallery.enrollment.plan import EnrollmentPlan, PlannedSample
from ghfr.gallery.storage.catalog.photo_repository import EnrolledRecord
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.inputs.manifests.parser import UnresolvedRow
from ghfr.search.results import Photo


def plan_missing_photos(
    catalog: Catalog, plan: EnrollmentPlan, records: Sequence[EnrolledRecord], invalid_rows: Sequence[UnresolvedRow]
) -> None:
    """Add to `plan` the photos among `records`, which are all of the gallery's, that its export no longer lists.

    Only a photo that came from a manifest can be missing, and not while its file is unreadable or its row is among
    `invalid_rows`.
    """
    result = plan.result
    matched_ids = {planned.record.photo_id for planned in plan.samples if planned.record}
    unreadable_paths = {planned.sample.stored_name for planned in plan.samples if not planned.sha256}
    # An invalid row protects the photo at its path or, if it has no path, all of its subject's photos.
    invalid_paths = {row.stored_name for row in invalid_rows}
    invalid_names = {row.subject for row in invalid_rows if not row.stored_name}
    missing_photos, protected_paths = [], set()
    for record in records:
        if record.photo_id in matched_ids or record.manifest_state is None or record.path in unreadable_paths:
            continue
        if record.path in invalid_paths or record.subject_name in invalid_names:
            protected_paths.add(record.path)
        else:
            missing_photos.append(catalog.get_photo(record.photo_id))
    result.failures += [
        row.failure.log_warning() for row in invalid_rows if row.is_selected or row.stored_name in protected_paths
    ]
    if not missing_photos:
        return

    result.retained, plan.removable_photos = partition_missing_photos(
        catalog, missing_photos, plan.samples, is_applied=False
    )
    matched_or_removable_ids = matched_ids | {photo.id for photo in plan.removable_photos}
    remaining_names = {record.subject_name for record in records if record.photo_id not in matched_or_removable_ids}
    for planned in plan.samples:
        remaining_names.update((planned.subject_name, planned.listed_subject_name))
    result.left = sorted({photo.subject for photo in missing_photos} - remaining_names)
    result.left_photos = [photo for photo in missing_photos if photo.subject in remaining_names]
    listed_paths = {planned.sample.stored_name for planned in plan.samples}
    result.replaced = [photo.id for photo in result.left_photos if photo.image in listed_paths]
    _assign_predecessors(plan.samples, result.left_photos)


def _assign_predecessors(samples: Iterable[PlannedSample], missing_photos: Iterable[Photo]) -> None:
    """Set the `predecessor_ids` of each of `samples` to its subject's `missing_photos` at the same path.

    If there are none and the sample is new to its subject, it may replace any of that subject's missing photos.
    """
    photos_by_subject = defaultdict[str, list[Photo]](list)
    for photo in missing_photos:
        photos_by_subject[photo.subject].append(photo)
    for planned in samples:
        if photos := photos_by_subject.get(planned.subject_name):
            planned.predecessor_ids = [photo.id for photo in photos if photo.image == planned.sample.stored_name]
            if not planned.predecessor_ids and planned.is_new_to_subject:
                planned.predecessor_ids = [photo.id for photo in photos]
