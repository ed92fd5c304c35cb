"""The HTTP status and the JSON body of each library error."""

import json

import ghfr
from ghfr.runtime.codes import ErrorCode
from ghfr.web.errors import convert_library_error


def test_error_status_is_400_except_for_missing_or_forbidden_resource():
    statuses = {code: convert_library_error(ghfr.GhfrError("message", code=code)).status_code for code in ErrorCode}
    assert {code: status for code, status in statuses.items() if status != 400} == {
        ErrorCode.NO_CASE: 404,
        ErrorCode.NO_PHOTO: 404,
        ErrorCode.NOT_IN_CASE: 404,
        ErrorCode.REVIEW_FIRST: 403,
    }


def test_image_error_has_status_422_and_keeps_code():
    response = convert_library_error(ghfr.ImageError("no face", code=ErrorCode.NO_FACE))
    assert (response.status_code, json.loads(response.body)) == (422, {"error": "no face", "code": "no_face"})
