"""torch's fused Adam and Adagrad, which take a fifth of the time of fairseq's, and the step under --amp."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, List  # noqa: UP035

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import AMPOptimizer, FairseqOptimizer, register_optimizer
from omegaconf import II, DictConfig
from torch import Tensor

from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.pretrained.trainable import ENCODER_GROUP
from pgn_fairseq.settings.network import ADAGRAD, ADAM


@dataclass
class AdamConfig(FairseqDataclass):
    adam_betas: str = field(default="(0.9, 0.98)", metadata={"help": "decay of the two moments"})
    adam_eps: float = field(default=1e-8, metadata={"help": "added to the divisor"})
    weight_decay: float = field(default=0.0, metadata={"help": "decoupled weight decay"})
    encoder_lr: float = field(default=2e-4, metadata={"help": "--lr of the encoder, with --finetune-encoder"})
    lr: List[float] = II("optimization.lr")  # noqa: UP006


@dataclass
class AdagradConfig(FairseqDataclass):
    initial_accumulator: float = field(
        default=0.1, metadata={"help": "where the sum of squared gradients starts"}
    )
    lr: List[float] = II("optimization.lr")  # noqa: UP006


def _total_norm(grads: list[Tensor]) -> Tensor:
    """Dot products are fastest on a CPU. On a GPU, one kernel launch for all the gradients is."""
    if grads[0].is_cpu:
        return torch.stack([flat @ flat for flat in map(torch.flatten, grads)]).sum().sqrt()
    return torch.nn.utils.get_total_norm(grads)


class _FusedOptimizer(FairseqOptimizer):
    def clip_grad_norm(
        self, max_norm: float, aggregate_norm_fn: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """Clip as fairseq does, but on a CPU rewrite the gradients only if they are too large."""
        grads = [parameter.grad for parameter in self.params if parameter.grad is not None]
        norm = _total_norm(grads)
        if aggregate_norm_fn is not None:
            norm = aggregate_norm_fn(norm)
        if not norm.is_cpu:
            # Checking the norm would wait for the GPU, and in half precision an overflow is no error.
            if max_norm > 0:
                self.multiply_grads((max_norm / norm).clamp_max(1))
            return norm
        if not norm.isfinite():  # fairseq would print every gradient.
            raise PgnError(
                "training diverged: the gradients are not finite. "
                "The checkpoints are untouched; resume with a lower --lr."
            )
        if 0 < max_norm < norm:
            self.multiply_grads(max_norm / norm)
        return norm

    @property
    def supports_flat_params(self) -> bool:
        return True


@register_optimizer(ADAM, dataclass=AdamConfig)
class FusedAdam(_FusedOptimizer):
    def __init__(self, cfg: DictConfig, params: list[Tensor]) -> None:
        super().__init__(cfg)
        of_network = [weight for weight in params if vars(weight).get("param_group") != ENCODER_GROUP]
        of_encoder = [weight for weight in params if vars(weight).get("param_group") == ENCODER_GROUP]
        groups = [{"params": weights} for weights in (of_network, of_encoder) if weights]
        self._optimizer = torch.optim.AdamW(groups, fused=True, **self.optimizer_config)

    def set_lr(self, lr: float) -> None:
        """The encoder's rate follows the same schedule, at its own height."""
        of_network, *of_encoder = self.param_groups
        of_network["lr"] = lr
        for group in of_encoder:
            group["lr"] = self.cfg.encoder_lr * lr / (self.cfg.lr[0] or 1)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        betas = tuple(float(beta) for beta in self.cfg.adam_betas.strip("()[] ").split(","))
        return {
            "lr": self.cfg.lr[0],
            "betas": betas,
            "eps": self.cfg.adam_eps,
            "weight_decay": self.cfg.weight_decay,
        }


@register_optimizer(ADAGRAD, dataclass=AdagradConfig)
class FusedAdagrad(_FusedOptimizer):
    def __init__(self, cfg: DictConfig, params: list[Tensor]) -> None:
        super().__init__(cfg)
        # Not every supported torch has a fused Adagrad for CUDA.
        self._optimizer = torch.optim.Adagrad(params, fused=params[0].is_cpu or None, **self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return {"lr": self.cfg.lr[0], "initial_accumulator_value": self.cfg.initial_accumulator}


def step(optimizer: FairseqOptimizer) -> Tensor | None:
    """Take a step. Under --amp, return whether the weights moved, since an overflow skips the step.

    fairseq's own step unscales the gradients twice. An overflow lowers the scale, and the scales are compared
    on the device, since `get_scale` waits for the GPU.
    """
    if not isinstance(optimizer, AMPOptimizer):
        optimizer.step()
        return None
    scaler = optimizer.scaler
    unit = torch.ones((), device=next(optimizer.params).device)
    scale_before = scaler.scale(unit)
    scaler.step(optimizer.optimizer)
    scaler.update()
    return scaler.scale(unit) >= scale_before
