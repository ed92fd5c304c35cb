"""Keeping subject names stable when a workbook's number format respells an id that the gallery already has."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ghfr.gallery.storage.catalog import subject_repository, tombstone_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.inputs.manifests.parser import UnresolvedRow
from ghfr.inputs.sample import Picture
from ghfr.inputs.text_normalization import format_examples
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.messages import format_count
from ghfr.runtime.notices import Notice, emit_notice


def restore_existing_subjects(
    catalog: Catalog,
    samples: Sequence[Picture],
    invalid_rows: Sequence[UnresolvedRow],
    unformatted_names: Mapping[str, str],
    enrolled_paths: Collection[str],
) -> tuple[list[Picture], list[UnresolvedRow]]:
    """Replace a subject such as `000123` by `123` where the gallery has its rows, or their erasure, under `123`.

    Moving the photos to a new subject would undo renames and merges, detach the photos that were added manually, and
    let an erased subject be enrolled again.

    Args:
        catalog: A read transaction.
        samples: The workbook's samples, whose subjects are spelled as the workbook displays them.
        invalid_rows: Its rows that gave no sample.
        unformatted_names: The cell value of each subject that a number format respells, by displayed name.
        enrolled_paths: The stored names of all enrolled images.

    Returns:
        `samples` and `invalid_rows`, with their subjects replaced.
    """
    displayed_names = {sample.subject or "" for sample in samples}
    names_with_enrolled_image = {sample.subject for sample in samples if sample.stored_name in enrolled_paths}
    spelling_counts = Counter(unformatted_names.get(name, name) for name in displayed_names)
    known_names = subject_repository.get_known_names(catalog)

    def is_stored_unformatted(displayed_name: str, unformatted_name: str) -> bool:
        if displayed_name not in displayed_names or displayed_name in known_names or displayed_name == unformatted_name:
            return False
        if spelling_counts[unformatted_name] != 1:  # S0007 and T0007 are different subjects
            return False
        if unformatted_name in known_names:
            return displayed_name in names_with_enrolled_image
        return tombstone_repository.is_blocklisted(catalog, unformatted_name)

    replacements = {name: value for name, value in unformatted_names.items() if is_stored_unformatted(name, value)}
    if replacements:
        examples = format_examples([f"{value} for {name}" for name, value in replacements.items()])
        message = (
            f"The gallery has {format_count(len(replacements), 'subject')} without the workbook's number format, and "
            f"keeps those names: {examples}. To use the displayed id, rename the subject."
        )
        emit_notice(Notice(message, NoticeCode.UNFORMATTED_SUBJECTS))
    restored_samples = [
        replace(sample, subject=replacements[sample.subject]) if sample.subject in replacements else sample
        for sample in samples
    ]
    # An invalid row protects its subject's photos from erasure by name, so it needs the stored spelling too.
    restored_rows = [
        row if row.subject in known_names else row._replace(subject=unformatted_names.get(row.subject, row.subject))
        for row in invalid_rows
    ]
    return restored_samples, restored_rows
