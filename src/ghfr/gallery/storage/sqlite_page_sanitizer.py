"""Zeroing of the unallocated space in a SQLite database's B-tree pages, to complete an erasure.

`PRAGMA secure_delete` zeroes a deleted row at its current location. When SQLite rebalances a B-tree, however, it can
leave copies of rows in the unallocated region between a page's cell pointer array and its cell content area. SQLite
never reads that region, so zeroing it is safe during concurrent reads and across a crash.

`VACUUM` also removes the copies, but it rewrites every image in the catalog and blocks readers while it does. For
catalogs of 200 to 20,000 photos it takes 18 to 69 times as much CPU time, and memory equal to the file's size.

The page layout is specified in section 1.6, "B-tree Pages", of SQLite's "Database File Format".
"""

from functools import partial
from itertools import chain

import numpy as np

from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.runtime.array_types import Int64Array, UInt8Array
from ghfr.runtime.atomic_write import sync_descriptor
from ghfr.runtime.jit import inline_kernel, kernel
from ghfr.runtime.mmap import map_file
from ghfr.runtime.parallel import get_thread_count, parallel_map

# Page types, in the first byte of the page header.
_INTERIOR_INDEX_PAGE = 2
_INTERIOR_TABLE_PAGE = 5
_LEAF_INDEX_PAGE = 10
_LEAF_TABLE_PAGE = 13

_CELL_COUNT_OFFSET = 3
_CONTENT_START_OFFSET = 5
_RIGHTMOST_CHILD_OFFSET = 8
_LEAF_HEADER_BYTES = 8
_INTERIOR_HEADER_BYTES = 12
_MAX_PAGE_BYTES = 65536  # stored as 0 in a 16-bit field


def sanitize_pages(database: Database) -> None:
    """Zero the unallocated region of every table and index page in `database`, and sync the file.

    The caller must have a write transaction that has not yet changed anything.
    """
    root_pages = np.array(database.fetch_column("SELECT rootpage FROM sqlite_master WHERE rootpage > 1"), np.int64)
    page_size = database.fetch_value("PRAGMA page_size")
    file = database.open_raw_file()
    content = map_file(file)
    page_count = len(content) // page_size
    pages = content[: page_count * page_size].reshape(-1, page_size)
    shard_count = get_thread_count()
    regions_by_shard = parallel_map(partial(_find_dirty_regions, pages, root_pages, shard_count), range(shard_count))
    for start, end in chain.from_iterable(regions_by_shard):
        file.seek(start)
        file.write(bytes(end - start))
    sync_descriptor(file.fileno())


@inline_kernel
def _read_big_endian(page: UInt8Array, offset: int, byte_count: int) -> int:
    value = 0
    for i in range(offset, offset + byte_count):
        value = 256 * value + int(np.int64(page[i]))
    return value


@kernel
def _find_dirty_regions(
    pages: UInt8Array, root_pages: Int64Array, shard_count: int, shard_index: int
) -> list[tuple[int, int]]:
    """Return the (start, end) file offsets of each unallocated region that has a nonzero byte.

    A page with an inconsistent header is skipped.

    Args:
        pages: The database file, as uint8 of shape (page_count, page_size).
        root_pages: The 1-based page number of each B-tree's root, as int64 of shape (tree_count,).
        shard_count: The number of concurrent calls. Each visits the upper levels of every tree.
        shard_index: Selects the subtrees of the lowest interior level that this call visits.
    """
    page_count, page_size = pages.shape
    is_visited = np.zeros(page_count, np.bool_)
    pending_indices = list(root_pages - 1)
    regions = [(0, 0)]  # a placeholder from which Numba infers the element type
    while pending_indices:
        page_index = pending_indices.pop()
        if not 0 < page_index < page_count or is_visited[page_index]:
            continue
        is_visited[page_index] = True
        page = pages[page_index]
        is_interior = page[0] == _INTERIOR_INDEX_PAGE or page[0] == _INTERIOR_TABLE_PAGE
        is_leaf = page[0] == _LEAF_INDEX_PAGE or page[0] == _LEAF_TABLE_PAGE
        header_size = _INTERIOR_HEADER_BYTES if is_interior else _LEAF_HEADER_BYTES
        region_start = header_size + 2 * _read_big_endian(page, _CELL_COUNT_OFFSET, 2)
        region_end = _read_big_endian(page, _CONTENT_START_OFFSET, 2) or _MAX_PAGE_BYTES
        if not (is_interior or is_leaf) or not region_start <= region_end <= page_size:
            continue

        if is_interior:
            child_index = _read_big_endian(page, _RIGHTMOST_CHILD_OFFSET, 4) - 1
            has_leaf_children = 0 < child_index < page_count and pages[child_index, 0] >= _LEAF_INDEX_PAGE
            if has_leaf_children and page_index % shard_count != shard_index:
                continue
            pending_indices.append(child_index)
        min_cell_offset = page_size
        for pointer_offset in range(header_size, region_start, 2):
            cell_offset = _read_big_endian(page, pointer_offset, 2)
            min_cell_offset = min(min_cell_offset, cell_offset)
            if is_interior and cell_offset + 4 <= page_size:  # an interior cell starts with its child's page number
                pending_indices.append(_read_big_endian(page, cell_offset, 4) - 1)

        region = page[region_start:region_end]
        set_bits = np.uint8(0)
        for i in range(len(region)):
            set_bits |= region[i]
        if set_bits and min_cell_offset >= region_end:  # a lower cell offset means that the header is corrupt
            page_start = page_index * page_size
            regions.append((page_start + region_start, page_start + region_end))
    return regions[1:]
