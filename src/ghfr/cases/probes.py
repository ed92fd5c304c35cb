"""Adding, combining and updating a case's probes, and loading them for a search."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ghfr.cases.case_transaction import CaseTransaction
from ghfr.cases.probe_settings import ProbeSettings, SettingsSnapshot, merge_settings, validate_settings
from ghfr.gallery.audit.subject_attribution import attribute_file_name, tag_file_name
from ghfr.gallery.storage.audit_context import get_current_user
from ghfr.gallery.storage.audit_entries import get_timestamp
from ghfr.gallery.storage.cases.rows import ProbeRow
from ghfr.inputs.images.reader import encode_image
from ghfr.inputs.sample import Picture, append_part_suffix
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.previews import DecodedPage, read_image
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, ImageError
from ghfr.search.query import MAX_FUSED_PROBES

MAX_PROBES_PER_CASE = 1000
MAX_PROBE_FILE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Probe:
    """An image in a case or, if it has `parts`, several images that are searched as one person.

    Attributes:
        id: The probe's id.
        name: The file's name with any page number, or the parts' names joined by ` + `.
        sha256: The SHA-256 of the file, or `None` for a combination.
        size: The image's width and height in pixels, or `None` for a combination.
        parts: The ids of the combined probes. It is empty for an image.
        settings: `where`, `modality`, `aligned` and `top`, and for an image also `landmarks`, `ignore` (region names),
            `paint` (strokes) and `masks`, as JSON. The workbench also stores its display settings, as `view`.
        removed: Whether it is excluded from further work and from `Cases.watch`. It is still exported for disclosure,
            with its searches.
        user: The user who added it.
        time: When it was added, in ISO 8601 format and UTC.
        search: The id of its last search, or `None` if it has not been searched.
        page: The page number, if its file has several pages.
    """

    id: int
    name: str
    sha256: str | None
    size: tuple[int, int] | None
    parts: list[int]
    settings: ProbeSettings = field(repr=False)
    removed: bool
    user: str
    time: str
    search: int | None
    page: int | None

    def to_json(self) -> dict[str, Any]:
        """Serialize the probe.

        Returns:
            An item of `probes` in the output of `ghfr case show --json`.
        """
        return {
            "id": self.id,
            "name": self.name,
            "sha256": self.sha256,
            "size": self.size,
            "parts": self.parts,
            "settings": self.settings,
            "removed": self.removed,
            "user": self.user,
            "time": self.time,
            "search": self.search,
            "page": self.page,
        }


def build_probe(transaction: CaseTransaction, row: ProbeRow) -> Probe:
    """Return the public form of the probe `row`."""
    return Probe(
        id=row.id,
        name=format_probe_name(transaction, row),
        sha256=row.file_sha256,
        size=row.image_size,
        parts=row.part_ids,
        settings=row.settings,
        removed=row.is_removed,
        user=row.added_by,
        time=row.added_at,
        search=row.last_search_id,
        page=row.page,
    )


def format_probe_name(transaction: CaseTransaction, probe: ProbeRow) -> str:
    """Return the file names and page numbers of the images of `probe`."""
    return " + ".join(
        append_part_suffix(image.file_name, image.page, None) for image in transaction.list_image_probes(probe)
    )


def read_into_memory(sample: Picture) -> Picture:
    """Return `sample` with its file's bytes as its source, so that the bytes searched are the bytes stored.

    A sample with no file, such as an array, is encoded as PNG.

    Raises:
        ImageError: The file cannot be opened, or exceeds `MAX_PROBE_FILE_BYTES`.
    """
    name, source = sample.name, sample.source
    try:
        if sample.path:
            with sample.path.open("rb") as file:
                source = file.read(MAX_PROBE_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = f"cannot be opened ({getattr(error, 'strerror', error)})"
        raise ImageError(reason, name, code=ErrorCode.UNREADABLE) from error
    if not isinstance(source, bytes):
        source = encode_image(read_image(sample), "PNG")
    if len(source) > MAX_PROBE_FILE_BYTES:
        reason = f"the file exceeds the limit of {MAX_PROBE_FILE_BYTES // 2**20} MB for a case's probe"
        raise ImageError(reason, name, code=ErrorCode.TOO_LARGE)
    return replace(sample, source=source, label=name)


def add_image(
    transaction: CaseTransaction, sample: Picture, page_view: DecodedPage, settings: ProbeSettings
) -> ProbeRow:
    """Store one page of `sample`, which `read_into_memory` returned, as a new probe with `settings`."""
    probe = replace(
        _create_row(transaction, settings),
        subject_digest=attribute_file_name(transaction.catalog, sample.name)[0],
        file_name=sample.name,
        file_sha256=transaction.store_file(cast(bytes, sample.source)),
        preview_sha256=transaction.store_file(page_view.preview),
        image_size=(page_view.width, page_view.height),
        page=page_view.page if page_view.page_count > 1 else None,
    )
    _log_probe_action(transaction, "case add probe", [probe])
    return transaction.database.probes.insert(probe)


def add_combination(transaction: CaseTransaction, part_ids: Sequence[int], settings: ProbeSettings) -> ProbeRow:
    """Store a new probe that combines the image probes `part_ids`. By default it has the modality that they share."""
    parts = [transaction.get_probe(part_id) for part_id in dict.fromkeys(part_ids)]
    if not 2 <= len(parts) <= MAX_FUSED_PROBES:
        message = f"Choose from 2 to {MAX_FUSED_PROBES} of the case's pictures to combine, not {len(parts):,}."
        raise GhfrError(message, code=ErrorCode.BAD_COMBINATION)
    for part in parts:
        if part.is_combination:
            message = f"Probe {part.id} is already a combination. Choose its pictures instead."
            raise GhfrError(message, code=ErrorCode.BAD_COMBINATION)
    modalities = {part.settings["modality"] for part in parts}
    if len(modalities) == 1:
        settings = {"modality": modalities.pop()} | settings
    probe = _create_row(transaction, settings, [part.id for part in parts])
    _log_probe_action(transaction, "case combine", parts)
    return transaction.database.probes.insert(probe)


def find_or_add_image(
    transaction: CaseTransaction, sample: Picture, face: Face, page_view: DecodedPage, settings: ProbeSettings
) -> ProbeRow:
    """Return the active probe that has the file, name and page of `face` and has `settings`, or else add one.

    Different settings make a new probe, so that no examiner's landmarks or paint are overwritten.
    """
    same_image_probes = (
        probe
        for probe in transaction.list_active_probes()
        if (probe.file_sha256, probe.file_name, probe.page) == (face.sha256, face.image, face.page)
    )
    return _find_by_settings(same_image_probes, settings) or add_image(transaction, sample, page_view, settings)


def find_or_add_combination(transaction: CaseTransaction, part_ids: list[int], settings: ProbeSettings) -> ProbeRow:
    """Return the active combination of `part_ids` that has `settings`, or else add one."""
    combinations = (probe for probe in transaction.list_active_probes() if probe.part_ids == part_ids)
    return _find_by_settings(combinations, settings) or add_combination(transaction, part_ids, settings)


def update_probe(
    transaction: CaseTransaction,
    probe: ProbeRow,
    changed_settings: ProbeSettings,
    base_settings: Mapping[str, Any],
    is_removed: bool | None,
) -> ProbeRow:
    """Store `probe` with `changed_settings` merged against `base_settings`, and with `is_removed` unless it is None."""
    if is_removed is not None and bool(is_removed) != probe.is_removed:
        probe = replace(probe, is_removed=bool(is_removed))
        action = "case remove probe" if is_removed else "case restore probe"
        _log_probe_action(transaction, action, transaction.list_image_probes(probe))
    merged_settings = merge_settings(base_settings, changed_settings, probe.settings)
    settings = validate_settings(merged_settings, is_combination=probe.is_combination)
    return transaction.database.probes.update(replace(probe, settings=settings))


def snapshot_settings(transaction: CaseTransaction, probe: ProbeRow) -> SettingsSnapshot:
    """Return the current settings that determine the candidate list of `probe`."""
    image_settings = [image.settings for image in transaction.list_image_probes(probe)]
    return SettingsSnapshot.from_probe_settings(probe.settings, image_settings)


def load_samples(transaction: CaseTransaction, probe: ProbeRow, settings: SettingsSnapshot) -> list[Picture]:
    """Return the stored images of `probe`, with the landmarks in `settings`."""
    return [
        Picture(
            transaction.read_file(image.file_sha256),
            landmarks=image_settings["landmarks"],
            label=image.file_name,
            page=image.page,
        )
        for image, image_settings in zip(transaction.list_image_probes(probe), settings.images, strict=True)
    ]


def _create_row(transaction: CaseTransaction, settings: ProbeSettings, part_ids: Sequence[int] = ()) -> ProbeRow:
    """Return an unsaved probe with no file, after checking the case's probe limit and `settings`."""
    case = transaction.case
    if transaction.database.probes.count_by_case(case.id) >= MAX_PROBES_PER_CASE:
        message = f"The case {case.reference} has the maximum of {MAX_PROBES_PER_CASE:,} probes. Start another case."
        raise GhfrError(message, code=ErrorCode.TOO_LARGE)
    return ProbeRow(
        case_id=case.id,
        part_ids=list(part_ids),
        added_by=get_current_user(),
        added_at=get_timestamp(),
        watched_photo_id=transaction.catalog.get_max_photo_id(),
        settings=validate_settings(settings, is_combination=bool(part_ids)),
    )


def _find_by_settings(probes: Iterable[ProbeRow], settings: ProbeSettings) -> ProbeRow | None:
    """Return the first of `probes` whose settings include all of `settings`, or `None`."""
    return next((probe for probe in probes if settings.items() <= probe.settings.items()), None)


def _log_probe_action(transaction: CaseTransaction, action: str, images: Sequence[ProbeRow]) -> None:
    file_names = [tag_file_name(transaction.catalog, image.file_name, image.file_sha256 or "") for image in images]
    transaction.log_action(action, probes=file_names)
