"""Enrollment of uploaded photos, and synchronization with an uploaded export."""

import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from ghfr import Enrolment, Failure, Gallery, GhfrError, ImageError, Layout, Picture, noticing
from ghfr.inputs.manifests.column_mapping import Upload
from ghfr.preprocessing.previews import preview_pages
from ghfr.runtime.codes import ErrorCode
from ghfr.web.request_models import EnrollmentForm, SyncForm


def enroll_uploaded_photos(gallery: Gallery, form: EnrollmentForm) -> Enrolment:
    """Enroll the images of `form` in `gallery`, and return the result."""
    common_subject = form.subject.strip()
    samples, page_failures = [], []
    for sample in form.read_samples():
        if form.require_page and sample.page is None and _has_multiple_pages(sample):
            page_failures.append(Failure(sample.name, "it has several pages; specify `page`", ErrorCode.PAGE_REQUIRED))
            continue
        subject = common_subject or PurePosixPath(sample.label or "").stem
        samples.append(replace(sample, subject=subject, named_by_file=not common_subject, metadata=form.metadata))
    if form.require_page and not samples:
        return Enrolment(failures=page_failures)

    result = gallery.enroll(
        samples,
        aligned=form.aligned,
        layout=Layout(date_order=form.date_order or None),
        readmit=[sample.subject or "" for sample in samples] if form.readmit else [],
    )
    return replace(result, failures=[*page_failures, *result.failures])


def sync_uploaded_export(gallery: Gallery, form: SyncForm) -> Enrolment:
    """Synchronize `gallery` with the export in `form`.

    Returns:
        The changes, which are only planned if `form.dry_run` is set.

    Raises:
        GhfrError: If `form.preview_digest` is set and differs from the digest of a new dry run.
    """
    run_sync = partial(
        gallery.sync,
        Upload(form.export.filename or "export.csv", form.export.file.read()),
        layout=form.to_layout(),
        readmit=form.readmit,
        remove_missing=form.remove_missing,
        most_removed=form.most_removed,
    )
    if form.dry_run or not form.preview_digest:
        return run_sync(dry_run=form.dry_run)
    with noticing():  # discarded, since the real run repeats these notices
        dry_run_result = run_sync(dry_run=True)
    if compute_result_digest(dry_run_result) != form.preview_digest:
        message = "The result no longer matches preview_digest, so nothing was changed. Repeat the dry run."
        raise GhfrError(message, code=ErrorCode.CHANGED)
    # The limit also stops a change made between the two runs from erasing more than was previewed.
    move_count = sum(change.what == "move" for change in dry_run_result.changes)
    return run_sync(most_removed=max(dry_run_result.removed, move_count))


def compute_result_digest(result: Enrolment) -> str:
    """Return the SHA-256 of the JSON of `result`, in hexadecimal."""
    return hashlib.sha256(json.dumps(result.to_json(), sort_keys=True, default=str).encode()).hexdigest()


def _has_multiple_pages(sample: Picture) -> bool:
    try:
        page_count, _ = preview_pages(sample, offset=2**31)  # an offset past the last page decodes none
    except ImageError:
        return False  # enrollment reports and logs the error
    return page_count > 1
