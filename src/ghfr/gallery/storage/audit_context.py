"""The user, interface and case that the current thread's audit entries are attributed to."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any
lazy import pwd

from ghfr.inputs.text_normalization import casefold_text

_context_fields = ContextVar[Mapping[str, Any]]("audit_context_fields")


def logged_as(interface: str, user: str | None = None) -> AbstractContextManager[None]:
    """Attribute the current thread's actions to `interface` and `user`, in the audit log and in cases.

    Args:
        interface: The name of the calling program. Outside any such block it is `"api"`.
        user: The user's name. By default it is that of the enclosing block, or else the system account.

    Returns:
        A context manager. The attribution applies inside its `with` block.
    """
    if user:
        return bind_context_fields(interface=interface, user=user)
    return bind_context_fields(interface=interface)


@contextmanager
def bind_context_fields(**fields: Any) -> Iterator[None]:
    """Add `fields` to every audit entry that the current thread creates inside the `with` block."""
    token = _context_fields.set({**get_context_fields(), **fields})
    try:
        yield
    finally:
        _context_fields.reset(token)


def get_context_fields() -> Mapping[str, Any]:
    """Return the fields that the enclosing `bind_context_fields` blocks have set."""
    return _context_fields.get({})


def get_current_user() -> str:
    """Return the user that `logged_as` has set, or else the system account."""
    return get_context_fields().get("user") or get_system_account()


def is_current_user(name: str) -> bool:
    """Return whether `name` is the current user's, ignoring letter case and spacing."""
    return casefold_text(name) == casefold_text(get_current_user())


def get_system_account() -> str:
    """Return the name of the process's account, or its numeric uid if it has no passwd entry.

    `getpass.getuser` is unsuitable, because it prefers `LOGNAME` and other variables that any user can set.
    """
    if sys.platform == "win32":
        return os.getlogin()  # calls GetUserNameW
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
