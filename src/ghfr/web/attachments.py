"""Responses that a browser saves as files."""

from fastapi import Response


def create_attachment_headers(file_name: str) -> dict[str, str]:
    """Return the headers that make a browser save a response as `file_name`, which must be ASCII without quotes."""
    return {"Content-Disposition": f'attachment; filename="{file_name}"'}


def create_attachment_response(file_name: str, media_type: str, content: bytes) -> Response:
    """Return a response with `content`, which a browser saves as `file_name`."""
    return Response(content, headers=create_attachment_headers(file_name), media_type=media_type)
