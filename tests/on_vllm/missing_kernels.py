"""What the pinned vLLM's model runners need on a CPU, and the older CPU wheel lacks. The CPU's takes no drafts."""

import os

import numpy as np
import torch

if "TRITON_INTERPRET" in os.environ:
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    # The interpreter's own would spread a comparison's result out as integers, which no mask may be.
    InterpreterBuilder.create_splat = lambda _, block, value: TensorHandle(
        np.full(block.shape, value.data.flat[0]), value.dtype.scalar
    )


def _spans(slots, starts):
    """Each request's slot in the runner's state, and where its tokens start and end in the batch."""
    return zip(slots.tolist(), starts.tolist(), starts.tolist()[1:], strict=False)


def gather_block_table_cpu(table, output, slots, counts, _):
    for row, slot in enumerate(slots.tolist()):
        output[row, : counts[slot]] = table[slot, : counts[slot]]


def compute_slot_mapping_cpu(table, mapping, slots, starts, positions, block_size, is_enabled, padding):
    mapping.fill_(padding)
    for slot, start, end in _spans(slots, starts) if is_enabled else ():
        own = positions[start:end]
        mapping[start:end] = table[slot, own // block_size] * block_size + own % block_size


def prepare_prefill_inputs_cpu(inputs, _, slots, starts, all_tokens, prefill_lengths, computed):
    for slot, start, end in _spans(slots, starts):
        if computed[slot] < prefill_lengths[slot]:
            inputs[start:end] = all_tokens[slot, computed[slot] : computed[slot] + end - start]


def prepare_pos_seq_lens_cpu(slots, starts, computed, positions, lengths):
    lengths.zero_()
    for row, (slot, start, end) in enumerate(_spans(slots, starts)):
        lengths[row] = computed[slot] + end - start
        positions[start:end] = torch.arange(end - start) + computed[slot]


def combine_sampled_and_draft_tokens_cpu(inputs, slots, last_sampled, starts, lengths, prefill_lengths, *_):
    for row, (slot, _, end) in enumerate(_spans(slots, starts)):
        if lengths[row] > prefill_lengths[slot]:
            inputs[end - 1] = last_sampled[slot].item()
    return starts[1 : len(slots) + 1].long() - 1


def post_update_cpu(slots, computed, last_sampled, counts, sampled, sampled_counts, _, starts, all_tokens, totals):
    for row, slot in enumerate(slots.tolist()):
        if slot < 0:
            continue
        if sampled_counts[row]:
            last_sampled[slot] = all_tokens[slot, totals[slot]] = token = sampled[row, 0].item()
            totals[slot] += 1
            if counts is not None:
                counts[slot, token] += 1
        if starts is not None:
            computed[slot] += starts[row + 1] - starts[row]


def gumbel_sample_cpu(logits, slots, temperatures, seeds, positions, apply_temperature, *_):
    tokens = []
    for scores, slot, position in zip(logits, slots.tolist(), positions.tolist(), strict=True):
        if temperatures[slot]:
            random = torch.Generator().manual_seed(hash((seeds[slot].item(), position)) % 2**63)
            noise = -torch.empty_like(scores).exponential_(generator=random).log()
            scores = scores / (temperatures[slot] if apply_temperature else 1) + noise
        tokens.append(scores.argmax())
    return torch.stack(tokens)


def apply_logit_bias_cpu(logits, slots, _positions, _allowed_counts, _allowed, counts, tokens, biases, *_):
    for scores, slot in zip(logits, slots.tolist(), strict=True):
        scores[tokens[slot, : counts[slot]].long()] += biases[slot, : counts[slot]]
