"""The package's logger, and formatting for messages."""

import logging

logger = logging.getLogger("ghfr")


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return `count` followed by its noun, as in "1,200 photos". `plural` defaults to `singular` with an "s"."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"
