"""Drawing an evaluation's partitions without reading any image."""

from ghfr.evaluation.dataset import load_datasets
from ghfr.evaluation.protocol_loader import resolve_protocol
from ghfr.evaluation.splits import make_partitions


def draw_partitions(protocol=None, **settings):
    """Return the partitions that `ghfr.evaluate` would use for `protocol` and `settings`."""
    protocol = resolve_protocol(protocol, **settings)
    return make_partitions(protocol, load_datasets(protocol))
