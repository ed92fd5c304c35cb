"""The dependencies and the path and query parameters that several routes share."""

from typing import Annotated, cast

from fastapi import Depends, Form, Path, Query, Request

from ghfr import Case, Cases, Gallery

ID_LIMIT = 2**53  # exclusive; JavaScript cannot represent every larger integer
MULTIPART_FORM = Form(media_type="multipart/form-data")

AlertId = Annotated[int, Path(alias="alert", ge=0, lt=ID_LIMIT)]
CaseId = Annotated[int, Path(alias="case", ge=0, lt=ID_LIMIT)]
EntryId = Annotated[int, Path(alias="entry", ge=0, lt=ID_LIMIT)]
PhotoId = Annotated[int, Path(alias="photo", ge=0, lt=ID_LIMIT)]
ProbeId = Annotated[int, Path(alias="probe", ge=0, lt=ID_LIMIT)]
ReviewId = Annotated[int, Path(alias="review", ge=0, lt=ID_LIMIT)]
SearchId = Annotated[int, Path(alias="search", ge=0, lt=ID_LIMIT)]

Offset = Annotated[int, Query(ge=0, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=1000)]


async def _get_gallery(request: Request) -> Gallery:
    return cast(Gallery, request.app.state.gallery)


GalleryDependency = Annotated[Gallery, Depends(_get_gallery)]


def _open_case(gallery: GalleryDependency, case_id: CaseId) -> Case:
    return Cases(gallery).open(case_id)


CaseDependency = Annotated[Case, Depends(_open_case)]
