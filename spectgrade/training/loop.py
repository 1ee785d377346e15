"""The one training loop."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from spectgrade.config import Training
from spectgrade.errors import SpectgradeError
from spectgrade.training.optimiser import AdamW

# The cloglog link's tail is exponential, and one far-off scan must not wreck the weights.
_MAX_GRADIENT_NORM = 5.0
_WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Stage:
    learner: nn.Module
    """The part of the network that this stage changes."""
    batch_loss: Callable[[], Tensor]
    validation_loss: Callable[[], float] | None
    """For early stopping, on scans set aside from the training fold."""


def step_count(settings: Training, scans: int) -> int:
    return max(settings.min_steps, math.ceil(settings.epochs * scans / settings.batch_size))


def run_stage(
    stage: Stage, settings: Training, scans: int, on_step: Callable[[float, int], None]
) -> None:
    steps, epoch = step_count(settings, scans), math.ceil(scans / settings.batch_size)
    optimiser = AdamW(stage.learner, settings.weight_decay)
    best_loss, best_step, best_state = math.inf, 0, None
    for step in range(1, steps + 1):
        loss = stage.batch_loss()
        if not loss.isfinite():
            raise SpectgradeError("Training diverged. Lower training.learning_rate.")
        stage.learner.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(stage.learner.parameters(), _MAX_GRADIENT_NORM)
        pace = _pace(step - 1, steps) if settings.schedule == "cosine" else 1
        optimiser.step(pace * settings.learning_rate)
        if stage.validation_loss and (step % epoch == 0 or step == steps):
            if (current := stage.validation_loss()) < best_loss:
                best_loss, best_step = current, step
                best_state = copy.deepcopy(stage.learner.state_dict())
            elif step - best_step >= settings.patience * epoch:
                on_step(loss.item(), steps)
                break
        on_step(loss.item(), step)
    if best_state:
        stage.learner.load_state_dict(best_state)


def _pace(step: int, steps: int) -> float:
    """The share of the learning rate: a linear warm-up into a cosine decay."""
    warm_up = min(1, (step + 1) / (_WARM_UP_SHARE * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2
