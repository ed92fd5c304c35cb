"""Notices: warnings that accompany a result, each with a stable code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, Self

from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.messages import logger

# A page preview reports a missing detector as a notice, because landmarks can still be placed manually.
_Code = NoticeCode | Literal[ErrorCode.NO_DETECTOR, ""]


class Notice(str):
    """A warning to display beside a result. The string is the message.

    Attributes:
        code: The identifier that programs should branch on, which is stable when the message is reworded. It is empty
            only in a notice that was created without one.
    """

    code: _Code

    def __new__(cls, text: str, code: _Code = "") -> Self:
        """Create a notice.

        Args:
            text: The message.
            code: Its stable identifier.

        Returns:
            A string that equals `text`, with the attribute `code`.
        """
        notice = super().__new__(cls, text)
        notice.code = code
        return notice


_captured_notices: ContextVar[list[Notice] | None] = ContextVar("captured_notices", default=None)


def emit_notice(notice: Notice) -> None:
    """Log a `notice` that belongs to no single result, and add it to the list of the enclosing `noticing` block."""
    logger.warning(notice)
    captured = _captured_notices.get()
    if captured is not None and notice not in captured:
        captured.append(notice)


@contextmanager
def noticing() -> Iterator[list[Notice]]:
    """Capture the notices that this thread's gallery modifications emit inside the `with` block.

    The notices are also written to the `ghfr` logger.

    Yields:
        A list to which each distinct notice is appended.
    """
    captured: list[Notice] = []
    token = _captured_notices.set(captured)
    try:
        yield captured
    finally:
        _captured_notices.reset(token)


def serialize_notices(notices: Iterable[Notice]) -> dict[str, list[str]]:
    """Return the JSON fields for `notices`: their messages, and their codes in the same order."""
    notices = list(notices)
    return {"notices": list(map(str, notices)), "notice_codes": [str(notice.code) for notice in notices]}
