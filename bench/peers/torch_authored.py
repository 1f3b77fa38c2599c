"""The work of bench/src/authored in PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from torch_job import Call, Job, values

# Eager PyTorch rounds to f16 between operations, so its results are a few units in the last place off.
F16_ROUNDING = 2 * torch.finfo(torch.float16).eps


def add_rms_norm(rows: int, width: int) -> Job:
    x, skip, gain = values(rows, width).half(), values(rows, width).half(), values(width).half()

    def formula(dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        added = x.to(dtype) + skip.to(dtype)
        return added, added * torch.rsqrt(added.square().mean(1, keepdim=True) + 1e-5) * gain.to(dtype)

    def library() -> tuple[Tensor, Tensor]:
        added = x + skip
        return added, functional.rms_norm(added, [width], gain, 1e-5)

    def fused() -> tuple[Tensor, Tensor]:
        added, normed = formula(torch.float32)
        return added.half(), normed.half()

    return Job(formula(torch.float64), None, {"add and rms_norm": library}, fused, 1e-6, relative=F16_ROUNDING)


def rope(tokens: int, heads: int, pairs: int) -> Job:
    x = values(tokens, heads, pairs, 2).half()
    angles = torch.arange(tokens).double()[:, None, None] / 1e4 ** (torch.arange(pairs).double() / pairs)
    cos, sin = angles.cos().float(), angles.sin().float()
    turns = torch.complex(cos, sin)
    expected = torch.view_as_real(torch.view_as_complex(x.double()) * torch.polar(torch.ones_like(angles), angles))

    def stacked() -> Tensor:
        a, b = x[..., 0].float(), x[..., 1].float()
        return torch.stack([(a * cos - b * sin).half(), (a * sin + b * cos).half()], -1)

    eager: dict[str, Call] = {
        "stack": stacked,
        "complex product": lambda: torch.view_as_real(torch.view_as_complex(x.float()) * turns).half(),
    }
    return Job(expected, None, eager, stacked, 1e-6, relative=F16_ROUNDING)


def cross_entropy(rows: int, classes: int) -> Job:
    x, labels = values(rows, classes), torch.randint(classes, (rows,))
    column, columns, minus_one = labels[:, None], torch.arange(classes), -torch.ones(rows, 1)

    def autograd(logits: Tensor) -> tuple[Tensor, Tensor]:
        logits = logits.detach().requires_grad_()
        loss = functional.cross_entropy(logits, labels, reduction="none")
        return loss.detach(), torch.autograd.grad(loss.sum(), logits)[0]

    def from_softmax() -> tuple[Tensor, Tensor]:
        shares = x.softmax(1)
        loss = -shares.gather(1, column)[:, 0].log()
        return loss, shares.scatter_add_(1, column, minus_one)

    def fused() -> tuple[Tensor, Tensor]:
        greatest = x.amax(1, keepdim=True)
        powers = (x - greatest).exp()
        total = powers.sum(1, keepdim=True)
        return (greatest + total.log() - x.gather(1, column))[:, 0], powers / total - (columns == column).float()

    eager: dict[str, Call] = {"autograd": lambda: autograd(x), "softmax and scatter_add_": from_softmax}
    return Job(autograd(x.double()), None, eager, fused, relative=1e-4)


def blur(side: int, taps: int) -> Job:
    x, weights, reach = values(side, side), values(taps), taps // 2
    positions = torch.arange(side)

    def clamped(dtype: torch.dtype) -> Tensor:
        image = x.to(dtype)
        for axis in (1, 0):
            shifted = [image.index_select(axis, (positions + tap - reach).clamp(0, side - 1)) for tap in range(taps)]
            image = sum((weights[tap] * shifted[tap] for tap in range(1, taps)), weights[0] * shifted[0])
        return image

    def padded() -> Tensor:
        return functional.pad(x[None, None], [reach] * 4, mode="replicate")

    def convolved() -> Tensor:
        across = functional.conv2d(padded(), weights.view(1, 1, 1, taps))
        return functional.conv2d(across, weights.view(1, 1, taps, 1))[0, 0]

    def sliced() -> Tensor:
        """Slices of a padded image compile to plain subscripts, where an index tensor would be checked."""
        image = padded()[0, 0]
        for axis in (1, 0):
            shifted = [image.narrow(axis, tap, side) for tap in range(taps)]
            image = sum((weights[tap] * shifted[tap] for tap in range(1, taps)), weights[0] * shifted[0])
        return image

    return Job(clamped(torch.float64), None, {"pad and conv2d": convolved}, sliced, 1e-5)


def normals(cells: int) -> Job:
    """On the sheet of bench/src/authored/meshes.rs."""
    line = cells + 1
    vertices = torch.arange(line * line)
    points = torch.stack([vertices % line, vertices // line, 0 * vertices], 1) + 0.25 * values(line * line, 3)
    first = vertices.view(line, line)[:cells, :cells].reshape(-1, 1)
    corners = (first + torch.tensor([0, 1, line, 1, line + 1, line])).view(-1, 3).int()
    out = torch.zeros_like(points)

    def add_normals(points: Tensor, out: Tensor) -> Tensor:
        a, b, c = points[corners].unbind(1)
        faces = torch.linalg.cross(b - a, c - a)
        return out.index_add_(0, corners.view(-1), faces[:, None].expand(-1, 3, -1).reshape(-1, 3))

    def call() -> Tensor:
        return add_normals(points, out)

    return Job(add_normals(points.double(), out.double()), out, {"index_add_": call}, call, 1e-4)


MAKERS: dict[str, Callable[..., Job]] = {
    maker.__name__: maker for maker in (add_rms_norm, rope, cross_entropy, blur, normals)
}
