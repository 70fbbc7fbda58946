"""An agent's `model=`, which may be a function, and the models that one run got from it."""

import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from agui.interrupts.refusal import RunFailure
from agui.models.base import Model
from agui.models.resolve import ModelLike, as_model

ModelFunction = Callable[[Any], ModelLike | Awaitable[ModelLike]]
"""Takes the run's `Context`."""

log = logging.getLogger("agui.agent")


class ModelChoice:
    def __init__(self, given: ModelLike | ModelFunction) -> None:
        self.given: Model | ModelFunction = (
            given if callable(given) and not isinstance(given, Model | type) else as_model(given)
        )
        self._by_name = lru_cache(maxsize=128)(as_model)  # Each has a pool of connections.
        self._used: WeakValueDictionary[int, Model] = WeakValueDictionary()

    def adopt(self, returned: object) -> Model:
        """What the function returned. Other runs may share it, so it is closed with the agent and not with the run."""
        model = self._by_name(returned) if isinstance(returned, str) else as_model(returned)
        self._used[id(model)] = model
        return model

    def multimodal(self) -> dict[str, dict[str, bool]]:
        """For the capabilities document. The input is undeclared unless we know what the model is sent."""
        sent = self.given.input_media if isinstance(self.given, Model) else None
        known = {} if sent is None else {"input": {kind: kind in sent for kind in ("image", "audio", "video", "pdf")}}
        return {**known, "output": {"image": False, "audio": False}}

    async def close(self) -> None:
        for model in [self.given] if isinstance(self.given, Model) else list(self._used.values()):
            await model.close()


class RunModels:
    """A function is asked once in a run, when its agent first needs a model."""

    def __init__(self) -> None:
        self._chosen: dict[ModelChoice, Model] = {}
        self.trim_levels: dict[str | None, int] = {}
        """How far each agent at work has had to trim its history, so that its next step does not overflow again."""

    async def choose(self, choice: ModelChoice, call: Callable[[ModelFunction], Awaitable[object]]) -> Model:
        if isinstance(choice.given, Model):
            return choice.given
        if choice not in self._chosen:
            returned = await call(choice.given)
            try:
                self._chosen.setdefault(choice, choice.adopt(returned))
            except Exception as error:
                log.exception("the agent's model function gave no model")
                raise RunFailure("A hook failed. The server's log has the cause.", code="hook-failed") from error
        return self._chosen[choice]
