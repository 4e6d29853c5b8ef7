"""The base class of every section of the configuration, and validation with plain messages."""

from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from basics.errors import UserError, explain

M = TypeVar("M", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def validate(model: type[M], fields: object, context: str = "") -> M:
    """Build the model, or raise a `UserError` with `context` and the first thing that is wrong."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise UserError(context + explain(error)) from error
