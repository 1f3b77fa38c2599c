"""The work of bench/src/order.rs and scans.rs in PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_job import Call, Job, values


def sort_pairs(count: int, key_bytes: int) -> Job:
    """With signed keys, as PyTorch sorts no others of these widths. The values are the keys' positions."""
    dtype = torch.int32 if key_bytes == 4 else torch.int64
    keys = torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, (count,), dtype=dtype)
    payload, order = torch.arange(count, dtype=torch.int32), keys.long().argsort(stable=True)

    def call() -> tuple[Tensor, Tensor]:
        sorted_keys, origins = keys.sort(stable=True)
        return sorted_keys, payload[origins]

    return Job((keys[order].double(), order.double()), None, {"sort and index": call}, call)


def sort_rows(rows: int, width: int) -> Job:
    x = values(rows, width)
    order = (-x.double()).argsort(dim=1, stable=True)

    def call() -> tuple[Tensor, Tensor]:
        sorted_rows, origins = x.sort(dim=1, descending=True, stable=True)
        return sorted_rows, origins

    return Job((x.gather(1, order).double(), order.double()), None, {"sort": call}, call)


def top_k(rows: int, width: int, k: int) -> Job:
    """Only the values are checked, since `topk` may give any positions among ties."""
    x = values(rows, width)

    def selected() -> Tensor:
        return x.topk(k).values

    def sliced() -> Tensor:
        return x.sort(dim=1, descending=True).values[:, :k].contiguous()

    expected = -(-x).sort(dim=1).values[:, :k].double()
    return Job(expected, None, {"topk": selected, "sort and slice": sliced}, selected)


def search(count: int, length: int) -> Job:
    table, wanted = values(length).sort().values, values(count)

    def narrow() -> Tensor:
        return torch.searchsorted(table, wanted, out_int32=True)

    eager: dict[str, Call] = {
        "searchsorted": narrow,
        "bucketize": lambda: torch.bucketize(wanted, table, out_int32=True),
    }
    return Job(torch.searchsorted(table.double(), wanted.double()).double(), None, eager, narrow)


def scan(count: int, floats: bool) -> Job:
    x = values(count) if floats else torch.randint(8, (count,), dtype=torch.int32)

    def call() -> Tensor:
        return x.cumsum(0, dtype=x.dtype)

    return Job(x.double().cumsum(0), None, {"cumsum": call}, call, tolerance=1e-4 * count**0.5 if floats else 0.0)


def compact(count: int) -> Job:
    x, keep = torch.randint(2**31 - 1, (count,), dtype=torch.int32), torch.rand(count) < 0.5

    def call() -> Tensor:
        return x[keep]

    return Job(x[keep.nonzero()[:, 0]].double(), None, {"mask": call}, call)


def unique(count: int) -> Job:
    kinds = torch.randint(torch.iinfo(torch.int64).min, torch.iinfo(torch.int64).max, (-(-count // 4),))
    x = kinds[torch.randint(len(kinds), (count,))]
    distinct, lengths = x.sort().values.unique_consecutive(return_counts=True)

    def call() -> tuple[Tensor, ...]:
        return tuple(torch.unique(x, return_inverse=True, return_counts=True))

    expected = (distinct.double(), torch.searchsorted(distinct, x).double(), lengths.double())
    return Job(expected, None, {"unique": call}, call)


MAKERS: dict[str, Callable[..., Job]] = {
    maker.__name__: maker for maker in (sort_pairs, sort_rows, top_k, search, scan, compact, unique)
}
