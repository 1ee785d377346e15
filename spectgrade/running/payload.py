"""A job on its way to workers. It may hold a model or a cohort, so each unpacks it only once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np


class Payload:
    def __init__(self, job: Callable[[Any], Any]) -> None:
        self._label = uuid4()
        # As an array, so that joblib can share a large one between processes.
        self.content = np.frombuffer(cloudpickle.dumps(job), np.uint8)

    def __call__(self, item: Any) -> Any:
        return _unpacked(self)(item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Payload) and other._label == self._label

    def __hash__(self) -> int:
        return hash(self._label)


@lru_cache(1)
def _unpacked(payload: Payload) -> Callable[[Any], Any]:
    return cloudpickle.loads(payload.content)
