"""The subcommands of `ghfr user`."""

from typing import Annotated, Literal

from typer import Argument, Option

import ghfr
from ghfr.cli.options import GalleryArgument, JsonFlag, PortOption
from ghfr.cli.output import print_json, print_status, print_table
from ghfr.runtime.server_url import DEFAULT_PORT, build_server_url

UserNameArgument = Annotated[
    str, Argument(metavar="NAME", description="The user's name in the audit log and in reports.")
]


def add_user(
    gallery_directory: GalleryArgument,
    user_name: UserNameArgument,
    role: Annotated[
        Literal["examiner", "custodian"], Option("--role", description="A custodian can also change the gallery.")
    ] = "examiner",
    port: PortOption = DEFAULT_PORT,
    as_json: JsonFlag = False,
) -> None:
    """Add a user, and print their personal link. Only the hash of its token is stored."""
    users = ghfr.Users(ghfr.Gallery(gallery_directory))
    token = users.add(user_name, role)
    url = build_server_url(port, token)
    if as_json:
        print_json({"name": user_name, "role": role, "token": token, "link": url})
    else:
        print(url)
    print_status(f"Give {user_name} this link. It cannot be shown again.")
    if len(users.list()) == 1:
        print_status("From now on, the server accepts only users' personal links and tokens.", "yellow")


def list_users(gallery_directory: GalleryArgument, as_json: JsonFlag = False) -> None:
    """List the users."""
    users = ghfr.Users(ghfr.Gallery(gallery_directory)).list()
    if as_json:
        for user in users:
            print_json(user.to_json())
    else:
        print_table(("user", "role", "added"), ((user.name, user.role, user.added) for user in users))


def remove_user(gallery_directory: GalleryArgument, user_name: UserNameArgument) -> None:
    """Revoke a user's link immediately. Their cases and log entries remain."""
    ghfr.Users(ghfr.Gallery(gallery_directory)).remove(user_name)
    print_status(f"Revoked the link of {user_name}.")
