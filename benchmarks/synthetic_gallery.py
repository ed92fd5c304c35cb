"""Galleries larger than any available dataset, built by recombining the templates of real faces.

Each synthetic template has the top, middle and bottom bands of three real ones. Up to `MAX_SIZE_WITH_RECORDS` subjects,
each also has a booking record and one of the real images, and a manifest with empty photo files is written beside the
gallery. A larger gallery supports only scoring and enrollment.
"""

import csv
from dataclasses import replace

import numpy as np

import ghfr
from ghfr.backbones.sface import SFACE
from ghfr.channels.linalg import normalize_rows
from ghfr.gallery.gallery import get_gallery_store
from ghfr.gallery.storage import segments
from ghfr.gallery.storage.catalog import (
    manifest_row_state,
    metadata_index,
    photo_repository,
    schema,
    settings_repository,
)
from ghfr.inputs.sample_discovery import list_photos
from ghfr.preprocessing.patch_grid import GRID_ROWS
from ghfr.runtime.filesystem import get_file_signature
from ghfr.runtime.parallel import parallel_map

MAX_SIZE_WITH_RECORDS = 100_000
PHOTOS_PER_SEGMENT = 8192  # the size of the segments that enrollment produces
MANIFEST_LAYOUT = ghfr.Layout(path="Photo File", subject="SID", rows="View=FRONT")
_BAND_COUNT = 3
_BAND_BY_PATCH_ROW = np.digitize(range(GRID_ROWS), [10, 15])
_BAND_BY_FEATURE_ROW = np.digitize(range(SFACE.grid_size), [2, 5])


def make_booking_record(number):
    """Return the manifest row of the subject `number`, counted from 1."""
    return {
        "Booking No": f"2017-{number:06}",
        "Booking Date": f"{number % 12 + 1:02}/{number % 28 + 1:02}/{2000 + number % 25}",
        "SID": f"{number:08}",
        "Name": f"SYNTHETIC, {number * 7919 % 1_000_003}",
        "DOB": f"{number % 11 + 1:02}/{number % 27 + 1:02}/{1940 + number % 61}",
        "Sex": "MF"[number % 2],
        "Height": f"{5 + number % 2}'{number % 11:02}\"",
        "Eye Color": ("BRO", "BLU", "GRN")[number % 3],
        "View": "FRONT",
        "Photo File": f"{number}.jpg",
    }


def get_manifest_path(gallery_directory):
    """Return the path of the manifest of the synthetic gallery in `gallery_directory`."""
    return gallery_directory.with_suffix(".export") / "export.csv"


def write_manifest(path, size, blank_height_interval=None):
    """Write `size` booking records to `path`, and return it. Every `blank_height_interval`-th record has no height."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, make_booking_record(1))
        writer.writeheader()
        for number in range(1, size + 1):
            record = make_booking_record(number)
            if blank_height_interval and number % blank_height_interval == 0:
                record["Height"] = ""
            writer.writerow(record)
    return path


def build_synthetic_gallery(directory, model, source_faces, size):
    """Create a gallery of `size` subjects in `directory`, from the templates that `model` gives `source_faces`."""
    gallery = ghfr.Gallery(directory, model)
    source_count = len(source_faces)
    source_arrays = model.fusion.build_index(model.templates(source_faces, "photo")).arrays
    top_k_weights = source_arrays["strongest"]
    source_weights = top_k_weights.reshape(source_count, -1, GRID_ROWS, top_k_weights.shape[2] // GRID_ROWS)
    source_embeddings = source_arrays["identities"]
    source_local_features = source_arrays["network"][:, SFACE.embedding_size :].reshape(
        source_count, SFACE.grid_size, -1
    )

    def write_segment(first_id):
        photo_ids = range(first_id, min(first_id + PHOTOS_PER_SEGMENT, size + 1))
        count = len(photo_ids)
        source_indices = np.random.default_rng(first_id).integers(source_count, size=(count, _BAND_COUNT))
        weights = source_weights[source_indices[:, _BAND_BY_PATCH_ROW], :, range(GRID_ROWS)]
        weights = weights.swapaxes(1, 2).reshape(count, source_weights.shape[1], -1)
        embeddings = source_embeddings[source_indices].sum(axis=1)
        local_features = source_local_features[source_indices[:, _BAND_BY_FEATURE_ROW], range(SFACE.grid_size)].reshape(
            count, -1
        )
        unit_vectors = np.hstack(
            [normalize_rows(vectors.astype(np.float32)) for vectors in (embeddings, local_features)]
        )
        quantized_vectors = np.rint(127 * unit_vectors).astype(np.int8)
        index = ghfr.Collection.from_indexes(count, [{"strongest": weights}, model.network.index(quantized_vectors)])
        id_pairs = [(photo_id, photo_id) for photo_id in photo_ids]  # each subject has one photo, with the same id
        return get_gallery_store(gallery).write_segment(segments.Segment.from_collection(id_pairs, index, model.fusion))

    with get_gallery_store(gallery).write_transaction() as catalog:
        catalog.set_segment_names(
            model.modality, list(parallel_map(write_segment, range(1, size + 1, PHOTOS_PER_SEGMENT)))
        )
        if size <= MAX_SIZE_WITH_RECORDS:
            _insert_booking_records(catalog, get_manifest_path(directory), source_faces, size)
        else:
            _insert_placeholder_records(catalog, size)
    return gallery


def _insert_booking_records(catalog, manifest_path, source_faces, size):
    """Write a manifest and its empty photo files, and insert the catalog rows that a sync of it would."""
    manifest_path.parent.mkdir(exist_ok=True)
    for number in range(1, size + 1):
        (manifest_path.parent / make_booking_record(number)["Photo File"]).touch()
    for i, sample in enumerate(list_photos(write_manifest(manifest_path, size), layout=MANIFEST_LAYOUT)):
        unique_digest = f"{i * 3**150:064x}"[-64:]
        face = replace(source_faces[i % len(source_faces)], image=sample.stored_name, sha256=unique_digest)
        photo_repository.insert_photo(
            catalog,
            sample.subject,
            face,
            sample.metadata,
            file_signature=get_file_signature(sample.path),
            manifest_state=manifest_row_state.serialize_row_state(sample, {}),
        )
    settings_repository.set_layout(catalog, MANIFEST_LAYOUT)
    metadata_index.store_column_types(catalog, ())


def _insert_placeholder_records(catalog, size):
    """Insert `size` subjects, each with one photo row that has a valid checksum but no image or metadata."""
    catalog.execute_many("INSERT INTO people VALUES (?, ?2, ?2)", ((i, f"{i:08}") for i in range(1, size + 1)))
    photo_values = "id, id, subject, hex(randomblob(32)), '[]', '{}', '', NULL, NULL, NULL"
    catalog.execute(f"INSERT INTO photos SELECT {photo_values} FROM people")
    catalog.connection.create_function("checksum", 8, schema.compute_record_checksum)
    checksum_query = f"SELECT checksum({schema.RECORD_CHECKSUM_COLUMNS}) FROM people WHERE people.id = person"
    catalog.execute(f"UPDATE photos SET seal = ({checksum_query})")
