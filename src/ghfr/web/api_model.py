"""The base class of the HTTP API's pydantic models."""

from operator import attrgetter
from typing import Any

from pydantic import BaseModel, ConfigDict


class ApiModel(BaseModel):
    """A model whose public OpenAPI name is independent of its class name: `class X(ApiModel, schema_name="Y")`."""

    model_config = ConfigDict(model_title_generator=attrgetter("__qualname__"))

    def __init_subclass__(cls, *, schema_name: str | None = None, **kwargs: Any) -> None:
        """Set `__qualname__` to `schema_name`, since pydantic names a schema after it."""
        super().__init_subclass__(**kwargs)
        if schema_name:
            cls.__qualname__ = schema_name
