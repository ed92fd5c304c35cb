"""Errors that a user can cause and correct. Each message states the invalid value and the remedy.

Programs should branch on `code`, which is stable when a message is reworded.
"""

from dataclasses import dataclass
from typing import Self

from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.messages import logger


class GhfrError(Exception):
    """An operation cannot start or continue, for a reason that the user can correct.

    Attributes:
        code: The stable identifier of the cause.
        about: The invalid value, if the operation received several, such as one filter of a search. Otherwise None.
    """

    def __init__(self, message: str, *, code: ErrorCode = ErrorCode.REFUSED, about: str | None = None) -> None:
        """Create an error with `code` and `about`, for which `str` returns `message`."""
        super().__init__(message)
        self.code = code
        self.about = about


class ImageError(GhfrError):
    """One image cannot be used. A batch operation records a `Failure` instead, and continues.

    Attributes:
        reason: The cause and the remedy, without the image's name.
        image: The image's name, or an empty string if it is not yet known.
    """

    def __init__(self, reason: str, image: str = "", *, code: ErrorCode = ErrorCode.UNREADABLE) -> None:
        """Create an error with `code`, whose message is `reason`, prefixed by any `image`."""
        super().__init__(f"{image}: {reason}" if image else reason, code=code)
        self.reason = reason
        self.image = image

    def with_image(self, image: str) -> ImageError:
        """Attribute this error to an image.

        Args:
            image: The image's name.

        Returns:
            A new error with the same reason and code.
        """
        return ImageError(self.reason, image, code=self.code)

    @property
    def failure(self) -> Failure:
        """The `Failure` that a batch operation records for this error."""
        return Failure(self.image, self.reason, self.code)


@dataclass(frozen=True)
class Failure:
    """An image that a batch operation skipped.

    Attributes:
        image: The image's name.
        reason: The cause and the remedy.
        code: The stable identifier of the cause.
    """

    image: str
    reason: str
    code: ErrorCode = ErrorCode.UNREADABLE

    def to_json(self) -> dict[str, str]:
        """Return the object that lists this failure in JSON output."""
        return {"image": self.image, "reason": self.reason, "code": str(self.code)}

    def log_warning(self) -> Self:
        """Write this failure to the `ghfr` logger.

        Returns:
            This failure.
        """
        logger.warning(f"Skipped {self.image}: {self.reason}")
        return self


def check_setting(name: str, value: object, minimum: float, maximum: float, *, is_integer: bool = False) -> None:
    """Check that `value` is a number from `minimum` to `maximum`, and an int if `is_integer`.

    Kernels check no bounds, so every setting must be validated before it reaches one.

    Raises:
        GhfrError: `BAD_SETTING`, with `name` in its message, if `value` has another type or is out of range.
    """
    if not (isinstance(value, int if is_integer else int | float) and minimum <= value <= maximum):
        expected_type = "an integer" if is_integer else "a number"
        message = f"{name} is {value!r}, but must be {expected_type} from {minimum:,} to {maximum:,}."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
