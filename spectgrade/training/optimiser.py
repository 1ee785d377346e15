"""torch's AdamW in its functional form. Its class imports the compiler: seconds in every worker."""

import torch
from torch import nn
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, learner: nn.Module, weight_decay: float) -> None:
        # Decay would pull the thresholds together, so only kernels and matrices get it.
        weights = [parameter for parameter in learner.parameters() if parameter.ndim > 1]
        offsets = [parameter for parameter in learner.parameters() if parameter.ndim <= 1]
        self._groups = [(weights, weight_decay), (offsets, 0.0)]
        self._means = {one: torch.zeros_like(one) for one in learner.parameters()}
        self._squares = {one: torch.zeros_like(one) for one in learner.parameters()}
        self._steps = {one: one.new_zeros(()) for one in learner.parameters()}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for parameters, decay in self._groups:
            gradients = {one: one.grad for one in parameters if one.grad is not None}
            adamw(
                params=list(gradients),
                grads=list(gradients.values()),
                exp_avgs=[self._means[one] for one in gradients],
                exp_avg_sqs=[self._squares[one] for one in gradients],
                max_exp_avg_sqs=[],
                state_steps=[self._steps[one] for one in gradients],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
