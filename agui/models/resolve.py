"""What an agent accepts as its model."""

from agui.models.base import Model


def as_model(model: object) -> Model:
    """One of our models, unchanged."""
    if isinstance(model, Model):
        return model
    raise TypeError(f"model must be an agui.models.Model, such as OpenAIChat('gpt-5-mini'), not {type(model).__name__}")
