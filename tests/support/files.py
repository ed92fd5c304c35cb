"""Locating, reading and corrupting files."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
DATA_DIRECTORY = REPOSITORY_ROOT / "tests/data"


def read_directory_bytes(directory):
    """Return the concatenated content of every file under `directory`."""
    return b"".join(path.read_bytes() for path in sorted(Path(directory).rglob("*")) if path.is_file())


def flip_bit(path, offset, bit=4):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1 << bit
    path.write_bytes(content)
