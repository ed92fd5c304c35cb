"""Simulating a full disk."""

from ghfr.gallery.storage import store


def fail_segment_writes(monkeypatch):
    """Make every write of an index segment raise `OSError("no space")`."""

    def raise_disk_full(*_):
        raise OSError("no space")

    monkeypatch.setattr(store, "write_segment", raise_disk_full)
