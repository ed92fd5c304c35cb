"""The users of a gallery's workbench and HTTP API, with their roles and access tokens."""

import builtins
import hashlib
import secrets
from dataclasses import dataclass
from typing import Any, get_args

from ghfr.cases.validation import validate_name
from ghfr.gallery.gallery import Gallery, get_gallery_store
from ghfr.gallery.storage import digests
from ghfr.gallery.storage.audit_entries import get_timestamp
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.cases.case_database import CaseDatabase
from ghfr.gallery.storage.cases.rows import Role, UserRow
from ghfr.gallery.storage.catalog import tombstone_repository
from ghfr.inputs.text_normalization import casefold_text, normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

_TOKEN_BYTES = 24


@dataclass(frozen=True)
class User:
    """A user of the workbench and the HTTP API.

    Attributes:
        name: The name that the audit log and reports show.
        role: `"examiner"`, who searches and works on cases, or `"custodian"`, who can also change the gallery.
        added: When the user was added, in ISO 8601 format and UTC.
    """

    name: str
    role: Role
    added: str

    def to_json(self) -> dict[str, Any]:
        """Serialize the user.

        Returns:
            The object that `ghfr user list --json` prints.
        """
        return {"name": self.name, "role": self.role, "added": self.added}


class Users:
    """A gallery's users. Names that differ only in letter case or spacing are the same.

    Roles restrict only the workbench and the HTTP API. Anyone who can write to the gallery's directory has full access.

    Args:
        gallery: The gallery whose users are managed.
    """

    def __init__(self, gallery: Gallery) -> None:
        self._store = get_gallery_store(gallery)

    def add(self, name: str, role: Role = "examiner") -> str:
        """Add a user with a new access token.

        Args:
            name: The user's name, of up to 200 characters.
            role: `"examiner"` or `"custodian"`.

        Returns:
            The token. Only its hash is stored, so it cannot be retrieved later.

        Raises:
            GhfrError: If `name` or `role` is invalid, or a user already has that name.
        """
        name = validate_name(name, "user's name")
        if role not in get_args(Role):
            raise GhfrError(f"`role` must be examiner or custodian, not {role!r}.", code=ErrorCode.BAD_SETTING)
        token = secrets.token_urlsafe(_TOKEN_BYTES)
        self._store.upgrade_format()
        with case_database.write_transaction(self._store.directory) as database:
            if database.users.find_by_name(name):
                message = f"The user {name!r} already exists. For a new link or role, remove them and add them again."
                raise GhfrError(message, code=ErrorCode.NAME_CLASH)
            user = UserRow(
                casefolded_name=casefold_text(name),
                token_hash=_hash_token(token),
                name=name,
                role=role,
                added_at=get_timestamp(),
            )
            database.users.insert(user)
            database.log_action("user add", name=name, role=role)
        return token

    def remove(self, name: str) -> None:
        """Remove a user, and revoke their token immediately. Their work is kept under their name.

        Args:
            name: The user's name.

        Raises:
            GhfrError: If no user has that name.
        """
        with case_database.read_transaction(self._store.directory) as database:  # a write would create the database
            stored_name = get_user_row(database, normalize_subject(name)).name
        with case_database.write_transaction(self._store.directory) as database:
            user = database.users.find_by_name(stored_name)
            if user is None:  # another process has just removed them
                return
            database.revoke_user(user)
        with (
            self._store.write_transaction() as catalog
        ):  # the tombstone lets `apply_erasures` revoke the token in a backup
            tombstone_repository.insert_tombstones(catalog, {digests.hash_token(user.token_hash): False})

    def find_by_token(self, token: str) -> User | None:
        """Look up the user who has an access token.

        Args:
            token: A token that `add` returned.

        Returns:
            The user, or `None` if the token is unknown or revoked.
        """
        with case_database.read_transaction(self._store.directory) as database:
            row = database.users.find_by_token_hash(_hash_token(token))
        return _build_user(row) if row else None

    def list(self) -> builtins.list[User]:
        """List the users.

        Returns:
            All users, in the order in which they were added.
        """
        with case_database.read_transaction(self._store.directory) as database:
            return [_build_user(row) for row in database.users.list_all()]


def get_user_row(database: CaseDatabase, name: str) -> UserRow:
    """Return the row of the user `name`, or raise `GhfrError` if there is none."""
    user = database.users.find_by_name(name)
    if user is None:
        raise GhfrError(f"The gallery has no user {name!r}. See `ghfr user list`.", code=ErrorCode.NO_USER)
    return user


def _build_user(row: UserRow) -> User:
    return User(name=row.name, role=row.role, added=row.added_at)


def _hash_token(token: str) -> str:
    """Return the SHA-256 of `token`. A token has 192 random bits, so it needs neither a salt nor a slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
