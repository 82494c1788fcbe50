"""Each fast layer against torch's plain one."""

import os
import random
from itertools import pairwise
from unittest.mock import Mock

import numba
import pytest
import torch
import transformers
from tiny import tiny_model
from torch import nn

from strictcall.models.embedded import flat
from strictcall.models.embedded.attention import Attention, new_memory
from strictcall.models.embedded.avx512 import layers as avx512
from strictcall.models.embedded.avx512.decoder import FAMILIES, DecoderLayer
from strictcall.models.embedded.flat import best_network
from strictcall.models.embedded.layers import Head
from strictcall.models.embedded.network import Feed
from strictcall.models.model import Model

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
    layer, hidden = nn.Linear(96, 1001, bias=False).bfloat16(), random_tensor(1, 90, 96)
    plain, fast = Head(layer), avx512.Head(layer)
    plain.wanted = fast.wanted = [(row, torch.randperm(1001)[:row] if row % 3 else None) for row in range(90)]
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

        expected = Attention(feeds(plain))(*(each.double() for each in inputs), 0.4)
        result = avx512.Attention(feeds(fast))(*inputs, 0.4)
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


def packed_network(family, change=lambda layer: None, **options):
    """Also which of its layers are fused."""
    sizes = {"hidden_size": 256, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"vocab_size": 256, "num_hidden_layers": 2, "head_dim": 64, "initializer_range": 0.1, "pad_token_id": 0}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family.lower(), **sizes | options)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for vector in (parameter for parameter in model.parameters() if parameter.dim() == 1):
        vector.uniform_(0.5, 1.5)  # Biases begin as 0 and norms as 1, which would hide faults.
    change(model.model.layers[0])
    network = best_network(model)
    network.pack()
    return network, [isinstance(layer, DecoderLayer) for layer in model.model.layers]


HYBRID = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "shared_intermediate_size": 128}
FAMILY_OPTIONS = {
    "Llama": {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"},
    "Mistral": {"sliding_window": None},
    "Qwen3": {"head_dim": 128},
    "SmolLM3": {"no_rope_layers": [0, 1]},
    "Granite": {"residual_multiplier": 0.3, "attention_multiplier": 0.05},
    "GraniteMoeHybrid": HYBRID | {"residual_multiplier": 0.3, "position_embedding_type": "rope"},
}


@needs_avx512
@pytest.mark.parametrize("family", FAMILIES)
def test_fused_layers_give_the_logits_of_transformers_layers(family, monkeypatch):
    fast, fused = packed_network(family, **FAMILY_OPTIONS.get(family, {}))
    monkeypatch.setattr(flat, "fuse_layers", lambda *_: None)
    plain, unfused = packed_network(family, **FAMILY_OPTIONS.get(family, {}))
    assert (fused, unfused) == ([True, True], [False, False])

    def logits(network):
        network.forward([begun := Feed(range(70), wanted=())])
        return network.forward([Feed(range(9, 40), 68, begun.state, [(3, None), (-1, None)]), Feed([5])])

    torch.testing.assert_close(logits(fast), logits(plain), atol=0.05, rtol=0)


@needs_avx512
def test_a_layer_that_does_something_else_is_left_as_it_is():
    def change(layer):
        layer.mlp.register_forward_hook(lambda _, __, output: output * 1.05)

    assert packed_network("Llama", change)[1] == [False, True]
    assert packed_network("GraniteMoeHybrid", **HYBRID | {"num_local_experts": 2})[1] == [False, False]


@needs_avx512
def test_threads_change_no_logit():
    (network, _), threads, results = packed_network("Qwen3"), torch.get_num_threads(), []
    for count in (1, 2, threads):
        torch.set_num_threads(count)
        results += network.forward([Feed(range(150)), Feed([5])])
        assert numba.get_num_threads() == min(count, numba.config.NUMBA_NUM_THREADS)
    assert torch.equal(torch.cat(results[:2]), torch.cat(results[2:4]))


@pytest.mark.parametrize(("policy", "spins"), [({}, "1000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)])
def test_idle_threads_soon_sleep_unless_the_operator_has_chosen(policy, spins, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(policy))
    with pytest.raises(KeyboardInterrupt):
        Model.load("any", progress=Mock(side_effect=KeyboardInterrupt))  # It is first called before torch's import.
    assert os.environ.get("GOMP_SPINCOUNT") == spins
