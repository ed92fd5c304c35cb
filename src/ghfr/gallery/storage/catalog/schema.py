"""The catalog's schema and the checksums of its rows.

A new catalog consists of `FORMAT_1_TABLES` and the tables and alterations of each step in `migrations`. The table
definitions omit `CREATE`, so that a migration can also create them as temporary tables.
"""

import zlib

from ghfr.gallery.storage import audit_outbox

APPLICATION_ID = int.from_bytes(b"GHFR")  # PRAGMA application_id

FORMAT_1_TABLES = (
    # One row, whose revision every write transaction increments.
    "TABLE gallery (revision INTEGER NOT NULL)",
    # The subjects. `folded` is the casefolded name.
    "TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT NOT NULL UNIQUE, folded TEXT NOT NULL)",
    """TABLE photos (
        id INTEGER PRIMARY KEY AUTOINCREMENT, person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        image TEXT NOT NULL, sha256 TEXT NOT NULL, landmarks TEXT NOT NULL, metadata TEXT NOT NULL,
        enrolled TEXT NOT NULL, UNIQUE (person, sha256))""",
    "INDEX photos_by_content ON photos (sha256)",
    # Each photo's head bounding box, aligned grayscale crop and head crop as JPEG.
    """TABLE pictures (
        photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE,
        frame TEXT NOT NULL, crop BLOB NOT NULL, portrait BLOB NOT NULL, crc INTEGER)""",
    # The metadata index: the photos' metadata, casefolded and sorted for filters.
    """TABLE facts (
        name TEXT NOT NULL, value TEXT NOT NULL, person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        PRIMARY KEY (name, value, person)) WITHOUT ROWID""",
    "INDEX facts_by_person ON facts (person)",
)
FORMAT_2_TABLES = (
    "TABLE models (position INTEGER PRIMARY KEY, modality TEXT NOT NULL UNIQUE, fingerprint TEXT NOT NULL)",
    # The segment files of each model's index.
    "TABLE indexes (position INTEGER PRIMARY KEY, modality TEXT NOT NULL, file TEXT NOT NULL)",
    "TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    # The metadata columns. `tally` is a checksum of the column's rows in the metadata index.
    "TABLE columns (name TEXT PRIMARY KEY, type TEXT, date_order TEXT, tally INTEGER) WITHOUT ROWID",
    "TABLE former_names (subject TEXT PRIMARY KEY, person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE)",
    # The label warnings. `likeness` is the cosine similarity of the two photos.
    """TABLE doubts (
        photo INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
        other INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
        kind TEXT NOT NULL, likeness REAL, dismissed INTEGER NOT NULL, PRIMARY KEY (photo, other)) WITHOUT ROWID""",
    # The tombstones of erased data. `mark` is a digest, and `barred` is whether it is blocklisted from enrollment.
    "TABLE erased (mark TEXT PRIMARY KEY, barred INTEGER NOT NULL) WITHOUT ROWID",
    # The audit outbox.
    audit_outbox.TABLE_DEFINITION,
)
FORMAT_2_ALTERATIONS = (
    "ALTER TABLE photos ADD COLUMN stamp TEXT",  # the source file's signature when its content was last hashed
    "ALTER TABLE photos ADD COLUMN source TEXT",  # digests of the manifest row that last listed the photo
    "ALTER TABLE photos ADD COLUMN seal INTEGER",  # the record checksum
    "CREATE INDEX people_by_spelling ON people (replace(folded, ' ', ''))",
    "CREATE INDEX former_names_by_person ON former_names (person)",
    "CREATE INDEX doubts_by_other ON doubts (other)",
)

# The columns that each checksum covers. A record has a separate checksum, so that listing subjects reads no images.
RECORD_CHECKSUM_COLUMNS = "photos.id, subject, image, sha256, landmarks, metadata, enrolled, person"
IMAGE_CHECKSUM_COLUMNS = "CAST(subject || image || sha256 || landmarks || metadata || frame AS BLOB), crop, portrait"


def compute_record_checksum(*values: object) -> int:
    """Return `photos.seal`, the CRC-32 of the `values` of `RECORD_CHECKSUM_COLUMNS`."""
    return zlib.crc32(ascii(values).encode())


def compute_image_checksum(*values: object) -> int | None:
    """Return `pictures.crc`, the CRC-32 of the `values` of `IMAGE_CHECKSUM_COLUMNS`, or `None` if one is not a BLOB."""
    blobs = [value for value in values if isinstance(value, bytes)]
    return zlib.crc32(b"".join(blobs)) if len(blobs) == len(values) else None
