"""The products, convolutions and attention of bench/src/authored in PyTorch."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from torch_job import Call, Job, values

F16_ROUNDING = 2 * torch.finfo(torch.float16).eps


def sum_error(terms: int, half: bool) -> float:
    """cuBLAS may add the parts of a split sum in f16."""
    return float((1e-3 if half else 2e-5) * terms**0.5)


def matmul(shape: list[int], half: bool, transposed: list[bool]) -> Job:
    (m, n, k), dtype = shape, torch.float16 if half else torch.float32
    a = values(k, m).to(dtype).T if transposed[0] else values(m, k).to(dtype)
    b = values(n, k).to(dtype).T if transposed[1] else values(k, n).to(dtype)
    out = torch.empty(m, n, dtype=dtype)
    eager: dict[str, Call] = {"mm": lambda: torch.mm(a, b, out=out)}
    return Job(a.double() @ b.double(), None, eager, lambda: a @ b, sum_error(k, half))


def linear_gelu(shape: list[int]) -> Job:
    m, n, k = shape
    x, w, bias = values(m, k).half(), values(n, k).half(), values(n).half()

    def layer(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return functional.gelu(functional.linear(x, w, bias), approximate="tanh")

    eager: dict[str, Call] = {"linear and gelu": lambda: layer(x, w, bias)}
    return Job(layer(x.double(), w.double(), bias.double()), None, eager, eager["linear and gelu"], sum_error(k, True))


def gathered_product(shape: list[int]) -> Job:
    m, n, k = shape
    table, w, ids = values(m, k).half(), values(n, k).half(), torch.randint(m, (m,))
    eager: dict[str, Call] = {
        "index_select, mm and float": lambda: (table.index_select(0, ids) @ w.T).float(),
        "index_select and mm to f32": lambda: torch.mm(table.index_select(0, ids), w.T, out_dtype=torch.float32),
    }
    expected = table[ids].double() @ w.double().T
    return Job(expected, None, eager, lambda: (table[ids] @ w.T).float(), sum_error(k, True))


def experts(offsets: list[int], width: int, depth: int) -> Job:
    """The grouped product takes only bf16, which moves as many bytes and does as much work."""
    x, w = values(offsets[-1], depth).bfloat16(), values(len(offsets) - 1, width, depth).bfloat16()
    ends = torch.tensor(offsets[1:], dtype=torch.int32)

    def by_expert(x: Tensor, w: Tensor) -> Tensor:
        return torch.cat([x[start:end] @ own.T for (start, end), own in zip(pairwise(offsets), w, strict=True)])

    eager: dict[str, Call] = {
        "mm and cat": lambda: by_expert(x, w),
        "grouped_mm": lambda: functional.grouped_mm(x, w.transpose(1, 2), offs=ends),
    }
    expected, rounding = by_expert(x.double(), w.double()), torch.finfo(torch.bfloat16).eps
    return Job(expected, None, eager, eager["mm and cat"], sum_error(depth, True), relative=rounding)


def convolution(images: int, channels: int, side: int) -> Job:
    x, filters = values(images, channels, side, side), values(channels, channels, 3, 3)

    def call() -> Tensor:
        return functional.conv2d(x, filters, padding=1)

    def searched() -> Tensor:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            return call()

    expected = functional.conv2d(x.double(), filters.double(), padding=1)
    return Job(expected, None, {"conv2d, searched": searched, "conv2d": call}, call, sum_error(9 * channels, False))


def nearest_centre(points: int, centres: int, width: int) -> Job:
    """On multiples of 1/64, where every way is exact."""
    x, c = (64 * values(points, width)).round() / 64, (64 * values(centres, width)).round() / 64

    def expanded() -> Tensor:
        return torch.addmm(c.square().sum(1), x, c.T, alpha=-2).argmin(1)

    return Job(
        torch.cdist(x.double(), c.double()).square().mul(4096).round().argmin(1),
        None,
        {"addmm and argmin": expanded},
        expanded,
    )


def quantised_matvec(rows: int, width: int) -> Job:
    """PyTorch's kernel takes weights that it has repacked, and a vector of bf16."""
    quanta, scales = torch.randint(16, (rows, width), dtype=torch.int32), values(width // 32, rows).bfloat16()
    x = values(1, width).bfloat16()
    packed = torch._convert_weight_to_int4pack((quanta[:, ::2] << 4 | quanta[:, 1::2]).to(torch.uint8), 8)
    scales_and_zeros = torch.stack([scales, torch.zeros_like(scales)], 2).contiguous()

    def call() -> Tensor:
        return torch._weight_int4pack_mm(x, packed, 32, scales_and_zeros)

    weights = (quanta - 8) * scales.double().T.repeat_interleave(32, 1)
    return Job(x.double() @ weights.T, None, {"int4 kernel": call}, call, 3e-2 * width**0.5)


def softmax_mix(q: Tensor, k: Tensor, v: Tensor, seen: Tensor) -> Tensor:
    scores = q.double() @ k.double().mT / q.shape[-1] ** 0.5
    return scores.masked_fill(~seen, -torch.inf).softmax(-1) @ v.double()


def attention(heads: int, queries: int, keys: int, width: int) -> Job:
    q, k, v = ((size * values(1, heads, rows, width)).half() for size, rows in ((8, queries), (1, keys), (1, keys)))
    seen = torch.arange(keys) <= torch.arange(queries)[:, None] + keys - queries

    def call() -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=queries > 1).contiguous()

    return Job(softmax_mix(q, k, v, seen), None, {"sdpa": call}, call, 2e-3, relative=F16_ROUNDING)


def paged_attention(lengths: list[int], heads: int, page: int, width: int) -> Job:
    batch, each = len(lengths), max(lengths) // page
    q, table = (8 * values(batch, heads, 1, width)).half(), torch.randperm(batch * each).view(batch, each)
    k, v = (values(batch * each, heads, page, width).half() for _ in range(2))
    seen = (torch.arange(each * page) < torch.tensor(lengths)[:, None])[:, None, None]

    def gathered(cache: Tensor) -> Tensor:
        return cache[table].transpose(1, 2).reshape(batch, heads, each * page, width)

    def call() -> Tensor:
        return functional.scaled_dot_product_attention(q, gathered(k), gathered(v), seen).contiguous()

    expected = softmax_mix(q, gathered(k), gathered(v), seen)
    return Job(expected, None, {"gather and sdpa": call}, call, 2e-3, relative=F16_ROUNDING)


MAKERS: dict[str, Callable[..., Job]] = {
    maker.__name__: maker
    for maker in (
        matmul,
        linear_gelu,
        gathered_product,
        experts,
        convolution,
        nearest_centre,
        quantised_matvec,
        attention,
        paged_attention,
    )
}
