"""What a job for PyTorch is: an f64 reference, and every good way to call it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import torch
from torch import Tensor

Outputs: TypeAlias = Tensor | tuple[Tensor, ...]
Call = Callable[[], Outputs]


@dataclass
class Job:
    expected: Outputs
    # Zeroed before each way is checked, for those that add to it.
    out: Tensor | None
    eager: dict[str, Call]
    to_compile: Call
    # How far off a result may be.
    tolerance: float = 0.0
    deterministic: dict[str, Call] = field(default_factory=dict)
    # The work as another operation, such as a matrix product. Making each way prepares its inputs, untimed.
    recast: dict[str, Callable[[], Call]] = field(default_factory=dict)
    # How much further off it may be, as a share of the expected value.
    relative: float = 0.0
    # What makes each compiled way, where compiling `to_compile` whole is not the best.
    compiled: dict[str, Callable[[], Call]] = field(default_factory=dict)

    def check(self, call: Call) -> None:
        if self.out is not None:
            self.out.zero_()
        for found, expected in zip(each(call()), each(self.expected), strict=True):
            if found.shape != expected.shape or not found.is_contiguous():
                raise ValueError(f"wrong result: shape {found.shape} with strides {found.stride()}")
            error = ((found.double() - expected).abs() - self.relative * expected.abs()).max().item()
            if not error <= self.tolerance:
                raise ValueError(f"wrong result: off by {error:.2e}, where {self.tolerance:.2e} is allowed")


def each(outputs: Outputs) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def values(*shape: int) -> Tensor:
    """Distributed as cosize-bench's are."""
    return torch.rand(shape) - torch.rand(shape)
