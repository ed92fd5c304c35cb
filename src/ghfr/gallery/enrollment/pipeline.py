"""The entry point of enrollment: plan a request, check the plan, and execute it."""

from dataclasses import replace

from ghfr.gallery.enrollment.executor import EnrollmentExecutor
from ghfr.gallery.enrollment.plan import EnrollmentPlan
from ghfr.gallery.enrollment.planner import plan_enrollment
from ghfr.gallery.enrollment.request import EnrollmentRequest
from ghfr.gallery.results import Enrolment
from ghfr.gallery.storage.store import Store
from ghfr.model import subject_removal
from ghfr.preprocessing.pipeline import ensure_detector
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import format_count
from ghfr.runtime.notices import emit_notice

# The default of `most_removed` is the photo count over this divisor, but at least this minimum.
_DEFAULT_LIMIT_DIVISOR = 10
_MIN_DEFAULT_LIMIT = 20


def run_enrollment(store: Store, request: EnrollmentRequest, scheduler: str | None) -> Enrolment:
    """Apply `request` to the gallery in `store`, and emit the notices of its result.

    Args:
        store: The gallery's files.
        request: The samples and options.
        scheduler: The address of a Dask scheduler whose workers encode the photos, or `None` for local threads.

    Returns:
        The result or, for a dry run, the predicted result.

    Raises:
        GhfrError: The request conflicts with the gallery or exceeds its removal limit, or a required network is
            unavailable. These checks precede the first write.
    """
    with store.read_transaction() as catalog:
        is_aligned = catalog.is_input_aligned(store.get_models(catalog)[0].aligned)
    check_framing(request.is_aligned, is_aligned)
    plan = plan_enrollment(store.read_transaction, request, is_aligned=is_aligned)
    removal_count = len(plan.removable_photos) if request.remove_missing else 0
    with store.read_transaction() as catalog:
        _check_change_limits(request, plan, removal_count, catalog.count_photos())
        models = store.get_models(catalog)
    if request.dry_run:
        result = replace(plan.result, removed=removal_count)
    else:
        if removal_count and any(map(subject_removal.requires_network, models)):
            subject_removal.load_backbones(models)
        ensure_detector((planned.sample for planned in plan.samples_to_encode), aligned=is_aligned)
        result = EnrollmentExecutor(store, request, plan).execute(scheduler)
    return emit_notices(_omit_retained_photos(result) if request.remove_missing else result)


def emit_notices(result: Enrolment) -> Enrolment:
    """Emit each notice of `result`, and return `result`."""
    for notice in result.notices:
        emit_notice(notice)
    return result


def check_framing(is_input_aligned: bool, is_gallery_aligned: bool) -> None:
    """Raise `GhfrError` if the input is to be taken as already cropped, but the gallery's photos are not."""
    if is_input_aligned and not is_gallery_aligned:
        raise GhfrError(
            "The gallery's faces are detected and aligned, so photos that are taken as already cropped would match "
            "poorly. Enroll them without `aligned`, or with their landmarks.",
            code=ErrorCode.MISFRAMED,
        )


def _check_change_limits(
    request: EnrollmentRequest, plan: EnrollmentPlan, removal_count: int, photo_count: int
) -> None:
    """Check that a sync would not erase or move too many of the gallery's `photo_count` photos.

    A truncated export would otherwise erase the gallery, and one with shifted columns would relabel it.

    Raises:
        GhfrError: `TOO_MANY_LEFT`, if either count exceeds `request.max_removed` or its default.
    """
    if not request.is_full_export:
        return
    move_count = sum(planned.is_moved for planned in plan.changed_samples)
    move_count += sum(planned.is_displaced for planned in plan.new_samples)
    limit = request.max_removed
    if limit is None:
        limit = max(_MIN_DEFAULT_LIMIT, photo_count // _DEFAULT_LIMIT_DIVISOR)
    for count, description in (removal_count, "left the export"), (move_count, "another subject in the export"):
        if count > limit:
            raise GhfrError(
                f"{format_count(count, 'photo has', 'photos have')} {description}, which exceeds the limit of "
                f"{limit:,}, so nothing was changed. If the export is correct, raise the limit with "
                f"`most_removed={count}`.",
                code=ErrorCode.TOO_MANY_LEFT,
            )


def _omit_retained_photos(result: Enrolment) -> Enrolment:
    """Return `result` with only the photos that `remove_missing` erases in `left_photos` and `replaced`."""
    retained_ids = {photo.id for photo in result.retained}
    return replace(
        result,
        left_photos=[photo for photo in result.left_photos if photo.id not in retained_ids],
        replaced=[photo_id for photo_id in result.replaced if photo_id not in retained_ids],
    )
