"""Conversion of exceptions into HTTP statuses and JSON error responses."""

import re
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ghfr import GhfrError, ImageError
from ghfr.runtime.codes import ErrorCode

_MAX_REPORTED_VALIDATION_ERRORS = 5

# Every other code has status 400, so giving an error a more specific code does not change its status.
_STATUSES_BY_CODE = {
    ErrorCode.REVIEW_FIRST: HTTPStatus.FORBIDDEN,
    ErrorCode.NO_CASE: HTTPStatus.NOT_FOUND,
    ErrorCode.NOT_IN_CASE: HTTPStatus.NOT_FOUND,
}
# For errors that do not come from the library.
_DEFAULT_CODES_BY_STATUS: dict[int, ErrorCode] = {
    HTTPStatus.BAD_REQUEST: ErrorCode.BAD_REQUEST,
    HTTPStatus.UNAUTHORIZED: ErrorCode.LOCKED,
    HTTPStatus.FORBIDDEN: ErrorCode.FORBIDDEN,
    HTTPStatus.NOT_FOUND: ErrorCode.NOT_FOUND,
    HTTPStatus.CONTENT_TOO_LARGE: ErrorCode.TOO_LARGE,
    HTTPStatus.SERVICE_UNAVAILABLE: ErrorCode.BUSY,
}
_HEADERS_BY_STATUS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


def create_error_response(
    status: int, message: str, code: ErrorCode | None = None, invalid_value: str | None = None
) -> Response:
    """Return an `ErrorResponse` with `status`, which also determines the code if `code` is None."""
    body = {"error": message, "code": code or _DEFAULT_CODES_BY_STATUS.get(status, ErrorCode.FAILED)}
    if invalid_value:
        body["about"] = invalid_value
    # A message may quote a name with lone surrogates, which UTF-8 cannot encode.
    encodable_body = {key: text.encode(errors="replace").decode() for key, text in body.items()}
    return JSONResponse(encodable_body, status, _HEADERS_BY_STATUS.get(status))


def convert_library_error(error: GhfrError) -> Response:
    """Return the response for `error`, with the status that its class or its code determines."""
    if error.code == ErrorCode.NO_PHOTO:
        return create_error_response(HTTPStatus.NOT_FOUND, str(error), ErrorCode.NOT_FOUND)
    if isinstance(error, ImageError):
        status = HTTPStatus.UNPROCESSABLE_CONTENT
    else:
        status = _STATUSES_BY_CODE.get(error.code, HTTPStatus.BAD_REQUEST)
    return create_error_response(status, str(error), error.code, error.about)


def register_exception_handlers(app: FastAPI) -> None:
    """Make `app` respond to every expected exception with an `ErrorResponse`."""

    @app.exception_handler(GhfrError)
    async def handle_library_error(_: Request, error: GhfrError) -> Response:
        return convert_library_error(error)

    @app.exception_handler(OSError)
    async def handle_os_error(_: Request, error: OSError) -> Response:
        return create_error_response(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))

    @app.exception_handler(HTTPException)
    async def handle_http_exception(_: Request, error: HTTPException) -> Response:
        return create_error_response(error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        return create_error_response(HTTPStatus.BAD_REQUEST, _format_validation_error(error))


def _format_validation_error(error: RequestValidationError) -> str:
    messages = []
    for detail in error.errors()[:_MAX_REPORTED_VALIDATION_ERRORS]:
        field_path = ".".join(map(str, detail["loc"][1:])) or "body"
        reason = re.sub(
            r"Value error, Expected UploadFile.*", "Send a file; in curl, put @ before its name", detail["msg"]
        )
        messages.append(f"{field_path}: {reason}")
    return "; ".join(messages) + "."
