"""What an agent accepts as its model."""

import sys
from typing import Protocol

from agui.models.base import Model


class _PydanticAIModel(Protocol):
    """By shape, so that the type stays precise where Pydantic AI is not installed."""

    @property
    def model_name(self) -> str: ...

    @property
    def system(self) -> str: ...


ModelLike = Model | _PydanticAIModel | str
"""One of our models, a Pydantic AI model, or its "provider:name"."""


def as_model(model: object) -> Model:
    """One of our models, unchanged; or a Pydantic AI model, or its "provider:name" string, wrapped."""
    if isinstance(model, Model):
        return model
    if isinstance(model, str) and ":" not in model:
        raise TypeError(
            f"The model {model!r} names no provider; "
            f"write OpenAIResponses({model!r}), OpenAIChat({model!r}, base_url=...) or 'provider:{model}'"
        )
    pydantic_models = sys.modules.get("pydantic_ai.models")  # Whoever holds such an object has imported it.
    if isinstance(model, str) or (pydantic_models and isinstance(model, pydantic_models.Model)):
        try:
            from agui.models._pydantic_ai import PydanticAIModel
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] != "pydantic_ai":
                raise
            raise ImportError("A model given as 'provider:name' needs the 'pydantic-ai' extra of agui-server") from None
        return PydanticAIModel(model)
    raise TypeError(
        "model must be an agui model such as OpenAIResponses(name), a Pydantic AI model, "
        f"or a 'provider:name' string, not {type(model).__name__}"
    )
