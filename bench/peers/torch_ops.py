"""The work of the built-in ops in PyTorch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from torch_job import Call, Job, values


def table(rows: int, width: int) -> Tensor:
    return values(rows) if width == 1 else values(rows, width)


def indices(extent: int, *shape: int) -> Tensor:
    return torch.randint(extent, shape, dtype=torch.int32)


def spread(ids: Tensor, width: int) -> Tensor:
    """Row indices as `gather` and `scatter_add_` take them."""
    return ids.long() if width == 1 else ids.long()[:, None].expand(-1, width)


def sum_tolerance(terms: float) -> float:
    """That of cosize-bench for an unordered sum."""
    return max(1e-4 * math.sqrt(terms), 3e-7 * terms)


def output(expected: Tensor) -> Tensor:
    return torch.empty(expected.shape)


def permute(shape: list[int], axes: list[int]) -> Job:
    x = values(*shape)
    view = x.permute(axes)
    out = output(view)
    return Job(
        view,
        out,
        {"copy_": lambda: out.copy_(view)},
        lambda: x.permute(axes).clone(memory_format=torch.contiguous_format),
    )


def total(shape: list[int], axis: int) -> Job:
    x = values(*shape)
    expected = x.double().sum(axis)
    out = output(expected)

    def product() -> Call:
        matrix, ones = x if axis == 1 else x.T, x.new_ones(shape[axis])
        return lambda: torch.mv(matrix, ones, out=out)

    eager: dict[str, Call] = {"sum": lambda: torch.sum(x, axis, out=out)}
    return Job(expected, out, eager, lambda: x.sum(axis), 1e-4 * math.sqrt(shape[axis]), recast={"mv": product})


def argmax(length: int) -> Job:
    x = values(length)
    expected = (x == x.max()).nonzero()[0, 0]
    return Job(expected, output(expected), {"argmax": lambda: x.argmax()}, lambda: x.argmax())


def gather(rows: int, width: int, count: int) -> Job:
    x, ids = table(rows, width), indices(rows, count)
    wide, expanded = ids.long(), spread(ids, width)
    expected = x.double()[wide]
    out = output(expected)
    eager: dict[str, Call] = {
        "index_select": lambda: torch.index_select(x, 0, ids, out=out),
        "x[i64]": lambda: x[wide],
        "gather": lambda: torch.gather(x, 0, expanded, out=out),
    }
    return Job(expected, out, eager, lambda: x[ids])


def bag(rows: int, width: int, bags: int, size: int) -> Job:
    x, ids = table(rows, width), indices(rows, bags, size)
    flat, offsets = ids.flatten(), torch.arange(0, bags * size + 1, size, dtype=torch.int32)
    expected = x.double()[ids].sum(1)
    out = output(expected)

    def product() -> Call:
        matrix = torch.sparse_csr_tensor(offsets, flat, x.new_ones(bags * size), (bags, rows), device=x.device)
        return lambda: torch.addmm(out, matrix, x, beta=0, out=out)

    eager: dict[str, Call] = {
        "embedding_bag": lambda: functional.embedding_bag(flat, x, offsets, mode="sum", include_last_offset=True)
    }
    return Job(expected, out, eager, lambda: x[ids].sum(1), sum_tolerance(size), recast={"CSR addmm": product})


def scatter(rows: int, width: int, count: int) -> Job:
    x, ids, out = table(count, width), indices(rows, count), table(rows, width)
    expanded = spread(ids, width)
    expected = torch.zeros_like(out, dtype=torch.float64).index_add_(0, ids, x.double())

    def index_add() -> Tensor:
        return out.index_add_(0, ids, x)

    eager: dict[str, Call] = {"index_add_": index_add, "scatter_add_": lambda: out.scatter_add_(0, expanded, x)}
    if width == 1:
        eager["bincount"] = lambda: torch.bincount(ids, x, minlength=rows)
    return Job(expected, out, eager, index_add, sum_tolerance(count / rows), {"index_add_": index_add})


def propagate(sources: int, rows: int, width: int, count: int) -> Job:
    x, scale, out = table(sources, width), values(count), table(rows, width)
    source, target = indices(sources, count), indices(rows, count)
    terms = x.double()[source] * scale[:, None]
    expected = torch.zeros_like(out, dtype=torch.float64).index_add_(0, target, terms)

    def index_add() -> Tensor:
        return out.index_add_(0, target, x.index_select(0, source) * scale[:, None])

    def grouped() -> Callable[[], tuple[Tensor, Tensor, Tensor]]:
        """Like cosize, these ways keep the groups of the targets, and get sources and scales anew in each call."""
        targets, order = target.sort(stable=True)
        offsets = torch.searchsorted(targets, torch.arange(rows + 1).to(targets), out_int32=True)
        order = order.int()
        return lambda: (offsets, source.index_select(0, order), scale.index_select(0, order))

    def product() -> Call:
        parts = grouped()
        return lambda: torch.addmm(out, torch.sparse_csr_tensor(*parts(), (rows, sources), device=x.device), x, out=out)

    def bags() -> Call:
        parts = grouped()

        def call() -> Tensor:
            offsets, ids, weights = parts()
            return out.add_(
                functional.embedding_bag(
                    ids, x, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
                )
            )

        return call

    ways: dict[str, Call] = {"index_add_": index_add}
    recast = {"CSR addmm": product, "embedding_bag": bags}
    return Job(expected, out, ways, index_add, sum_tolerance(count / rows), ways, recast)


def softmax(rows: int, width: int) -> Job:
    x = values(rows, width)
    expected = x.double().softmax(1)
    return Job(expected, output(x), {"softmax": lambda: x.softmax(1)}, lambda: x.softmax(1), 3e-5 / width)


def double(length: int) -> Job:
    x, out = values(length), torch.empty(length)
    return Job(2 * x.double(), out, {"add": lambda: torch.add(x, x, out=out)}, lambda: x + x)


MAKERS: dict[str, Callable[..., Job]] = {
    "permute": permute,
    "sum": total,
    "argmax": argmax,
    "gather": gather,
    "bag": bag,
    "scatter": scatter,
    "propagate": propagate,
    "softmax": softmax,
    "double": double,
}
