"""The base of every group of settings: typed, frozen, and strict about names."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from recnb.errors import RecnbError, unknown


class Settings(BaseModel):
    """Settings of one component, declared beside it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str) -> Self:
        """Validate `values`, reporting the first fault in one line that names `owner`."""
        for key in values:
            if key not in cls.model_fields:
                raise unknown(f"{owner} setting", key, cls.model_fields)
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            fault = error.errors()[0]
            message = fault["msg"].removeprefix("Value error, ")
            if fault["loc"]:
                place = ".".join(map(str, fault["loc"]))
                raise RecnbError(f"{owner} setting {place}={fault['input']!r}: {message}") from None
            raise RecnbError(f"{owner}: {message}") from None
