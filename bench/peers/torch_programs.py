"""Whole programs in PyTorch: a Llama model's step, a new tensor and an upload."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from torch_job import Call, Job, values


class Layer(NamedTuple):
    """Projections of the same input are one matrix."""

    gains: Tensor
    qkv: Tensor
    out: Tensor
    gate_and_up: Tensor
    down: Tensor
    keys: Tensor
    values: Tensor


def norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, gain.shape, gain, 1e-5)


def layer(x: Tensor, own: Layer, turns: Tensor) -> Tensor:
    """One token, which takes the last position of the cache."""
    groups, _, width = own.keys.shape
    qkv = functional.linear(norm(x, own.gains[0]), own.qkv).view(-1, 1, width)
    a, b = qkv[:-groups].chunk(2, dim=-1)
    turned = torch.cat([a * turns[0] - b * turns[1], a * turns[1] + b * turns[0]], dim=-1)
    own.keys[:, -1:], own.values[:, -1:] = turned[-groups:], qkv[-groups:]
    mixed = functional.scaled_dot_product_attention(
        turned[None, :-groups], own.keys[None], own.values[None], enable_gqa=True
    )
    x = x + functional.linear(mixed.view(1, -1), own.out)
    gate, up = functional.linear(norm(x, own.gains[1]), own.gate_and_up).chunk(2, dim=-1)
    return x + functional.linear(functional.silu(gate) * up, own.down)


def in_graph(call: Call, device: torch.device) -> Call:
    for _ in range(2):
        result = call()
    if device.type != "cuda":
        return call
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()

    def replay() -> Tensor | tuple[Tensor, ...]:
        graph.replay()
        return result

    return replay


def decode(layers: int, width: int, hidden: int, heads: int, groups: int, words: int, tokens: int) -> Job:
    """A graph has fixed sizes, so this is one position, the middle one. Nothing is read back."""

    def matrix(rows: int, columns: int) -> Tensor:
        return (values(rows, columns) * 2 / columns**0.5).half()

    def random_layer() -> Layer:
        keys, mixed = values(2, groups, tokens // 2, width // heads).half()
        qkv, gains = matrix(width + 2 * groups * width // heads, width), (1 + values(2, width) / 5).half()
        parts = matrix(width, width), matrix(2 * hidden, width), matrix(width, hidden)
        return Layer(gains, qkv, *parts, keys.clone(), mixed.clone())

    table, gain, model = matrix(words, width), torch.ones(width).half(), [random_layer() for _ in range(layers)]
    angles, token = values(width // heads // 2), torch.ones(1, dtype=torch.long)
    turns = torch.stack([angles.cos(), angles.sin()]).half()

    def step(each: Callable[[Tensor, Layer, Tensor], Tensor]) -> Tensor:
        x = table[token]
        for own in model:
            x = each(x, own, turns)
        logits = functional.linear(norm(x, gain), table)
        logits.argmax()
        return logits

    x = table[token].double()
    for own in model:
        x = layer(x, Layer(*(part.double() for part in own)), turns.double())
    expected = functional.linear(norm(x, gain.double()), table.double())

    def graph(compiles: bool) -> Call:
        torch.compiler.reset()
        # The layers are alike, so one is compiled for all.
        each = torch.compile(layer, dynamic=False, fullgraph=True) if compiles else layer
        return in_graph(partial(step, each), table.device)

    eager = partial(step, layer)
    compiled: dict[str, Callable[[], Call]] = {"torch.compile in a CUDA graph": partial(graph, True)}
    return Job(expected, None, {"CUDA graph": graph(False)}, eager, tolerance=0.1, compiled=compiled)


def new_tensor(length: int) -> Job:
    device = torch.empty(0).device

    def make() -> Tensor:
        return torch.zeros(length, device=device).fill_(1)

    return Job(torch.ones(length), None, {"zeros and fill_": make}, make)


def upload(length: int) -> Job:
    expected = values(length)
    host = expected.to("cpu", copy=True)

    def send() -> Tensor:
        return host.to(expected.device, copy=True)

    return Job(expected, None, {"to": send}, send)


MAKERS: dict[str, Callable[..., Job]] = {"decode": decode, "new_tensor": new_tensor, "upload": upload}
