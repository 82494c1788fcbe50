"""Each fast layer against torch's plain one."""

import random
from itertools import pairwise

import pytest
import torch
from tiny import tiny_model
from torch import nn

from strictcall.models.embedded.attention import Attention, new_memory
from strictcall.models.embedded.avx512 import layers as avx512
from strictcall.models.embedded.flat import best_network
from strictcall.models.embedded.layers import Head
from strictcall.models.embedded.network import Feed

needs_avx512 = pytest.mark.skipif(not avx512.is_supported(), reason="this CPU does not use the AVX-512 kernels")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def random_tensor(*shape):
    return torch.randn(shape).bfloat16()


@needs_avx512
@pytest.mark.parametrize(("inputs", "outputs", "bias"), [(2, 64, False), (70, 192, True), (1024, 128, False)])
def test_products_are_right_for_any_number_of_rows(inputs, outputs, bias):
    layer = nn.Linear(inputs, outputs, bias).bfloat16()
    fast = avx512.packer(layer)(layer)
    assert isinstance(fast, avx512.Linear)
    for rows in (*range(15), 100, 400):
        hidden = random_tensor(1, inputs, rows).mT
        torch.testing.assert_close(fast(hidden), layer(hidden), atol=1e-3, rtol=1e-2)


@needs_avx512
def test_logits_are_right_for_all_tokens_and_for_some():
    layer, hidden = nn.Linear(96, 1001, bias=False).bfloat16(), random_tensor(1, 9, 96)
    plain, fast = Head(layer), avx512.Head(layer)
    plain.wanted = fast.wanted = [(row, torch.randperm(1001)[:row] if row % 3 else None) for row in range(9)]
    torch.testing.assert_close(fast(hidden), plain(hidden), atol=1e-3, rtol=1e-2)


@needs_avx512
@pytest.mark.parametrize(("heads", "groups", "width"), [(2, 4, 64), (3, 1, 64), (1, 7, 128)])
def test_attention_is_right_whatever_was_in_the_memory(heads, groups, width):
    rng, lengths, like = random.Random(0), [0, 0], random_tensor(1, 2, heads, 0, width)
    plain, fast = ([new_memory(like.to(kind), 800).fill_(torch.nan) for _ in lengths] for kind in (float, like.dtype))
    for _ in range(12):
        spans = [(range(rng.choice((1, 2, 7, 70))), max(length - rng.randrange(4), 0)) for length in lengths]
        lengths = [position + len(tokens) for tokens, position in spans]
        count = sum(len(tokens) for tokens, _ in spans)
        inputs = [random_tensor(1, count, each, width).transpose(1, 2) for each in (heads * groups, heads, heads)]

        def feeds(memories, spans=spans):
            return [Feed(*span, memory) for span, memory in zip(spans, memories, strict=True)]

        expected = Attention(feeds(plain), groups)(*(each.double() for each in inputs), 0.4)
        result = avx512.Attention(feeds(fast), groups)(*inputs, 0.4)
        torch.testing.assert_close(result.double(), expected, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_packing_changes_no_logits_but_by_rounding(dtype):
    network = best_network(tiny_model("qwen2", hidden_size=256, initializer_range=0.05).to(dtype))
    before = network.forward([Feed(range(100))])
    network.pack()
    torch.testing.assert_close(
        network.forward([Feed(range(100))]), before, atol=8 * torch.finfo(dtype).eps + 1e-5, rtol=0
    )


def test_a_model_that_reads_a_layers_weight_is_not_packed():
    model = tiny_model("llama")
    mlp = model.model.layers[0].mlp
    mlp.register_forward_hook(lambda _, __, output: output.to(mlp.up_proj.weight.dtype))
    network = best_network(model)
    before = network.forward([Feed(range(9))])
    network.pack()
    torch.testing.assert_close(network.forward([Feed(range(9))]), before)


@needs_avx512
def test_logits_are_the_same_to_the_bit_however_tokens_are_split_into_passes():
    network = best_network(tiny_model("llama", hidden_size=256, intermediate_size=128).bfloat16())
    network.pack()
    (whole,), feed = network.forward([Feed(range(150))]), Feed(())
    for start, end in pairwise((0, 1, 7, 70, 71, 149, 150)):
        feed.position, feed.tokens = start, range(start, end)
        _, logits = network.forward([Feed(range(9)), feed])
    assert torch.equal(logits, whole)
