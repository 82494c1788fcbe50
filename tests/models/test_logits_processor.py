"""The grammar inside transformers' own `generate`, on real weights."""

import json

import jsonschema_rs
import pytest
import torch
from tokenizing import SMOLLM2, load_tokenizer, load_weights
from transformers import AutoConfig, AutoModelForCausalLM
from turns import closed

from strictcall.grammars import Compiler, SchemaOptions, Text, Vocabulary
from strictcall.models.logits_processor import GrammarProcessor, vocabulary_of

SCHEMA = closed(pet={"enum": ["cat", "guinea pig in a very small hat"]}, age={"type": "integer", "maximum": 99})
QUESTION = 'My cat is 7. Say {"pet": "cat", "age": 7}'


@pytest.fixture(scope="module")
def compiler():
    return Compiler(vocabulary_of(load_weights(SMOLLM2), load_tokenizer(SMOLLM2)))


@pytest.fixture
def processor(compiler):
    return GrammarProcessor(compiler.json_schema(SCHEMA, SchemaOptions(spacing="spaced")))


def generate(processor, *prompts, **options):
    tokenizer = load_tokenizer(SMOLLM2)
    inputs = tokenizer(list(prompts), padding=True, padding_side="left", return_tensors="pt")
    torch.manual_seed(0)
    ids = load_weights(SMOLLM2).generate(**inputs, logits_processor=[processor], **{"max_new_tokens": 80} | options)
    return tokenizer.batch_decode(ids[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def are_valid(texts):
    return all(jsonschema_rs.is_valid(SCHEMA, json.loads(text)) for text in texts)


def tiny_model(**config_changes):
    config = AutoConfig.from_pretrained(SMOLLM2, num_hidden_layers=1, **config_changes)
    return AutoModelForCausalLM.from_config(config, dtype=torch.float32)


def test_rows_of_a_padded_batch_finish_apart_and_write_what_they_write_alone(processor):
    prompts = QUESTION, 'Again and again: {"pet": "guinea pig in a very small hat", "age": 12}\n' * 2
    texts = generate(processor, *prompts, pad_token_id=0)
    assert are_valid(texts)
    assert [json.loads(text)["pet"] for text in texts] == SCHEMA["properties"]["pet"]["enum"]
    assert texts == [generate(processor, prompt)[0] for prompt in prompts]


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True, "temperature": 3.0, "num_return_sequences": 3},
        {"num_beams": 3, "num_return_sequences": 3},
        {"num_beams": 3, "do_sample": True},
        {"do_sample": True, "min_new_tokens": 70, "no_repeat_ngram_size": 1},
    ],
    ids=["samples", "beams", "sampled beams", "other processors ban all"],
)
def test_each_way_of_decoding_gives_valid_values(processor, options):
    texts = generate(processor, QUESTION, **options)
    assert len(texts) == options.get("num_return_sequences", 1)
    assert are_valid(texts)


def test_drafts_that_are_taken_back_change_nothing(processor):
    plain = generate(processor, QUESTION)
    assert generate(processor, QUESTION, assistant_model=tiny_model()) == plain
    assert generate(processor, QUESTION, prompt_lookup_num_tokens=4) == plain


def test_an_assistant_with_another_vocabulary_is_refused(processor):
    tokenizer = load_tokenizer(SMOLLM2)
    options = {
        "assistant_model": tiny_model(vocab_size=49200),
        "tokenizer": tokenizer,
        "assistant_tokenizer": tokenizer,
    }
    with pytest.raises(ValueError, match="same tokenizer"):
        generate(processor, QUESTION, **options)


def test_a_processor_is_reused_after_a_cut_and_on_prompts_that_extend_the_last(processor):
    prompt = QUESTION + "\n"
    (cut,) = generate(processor, prompt, max_new_tokens=3)
    (whole,) = generate(processor, prompt)
    assert whole.startswith(cut) and whole != cut
    assert are_valid(generate(processor, prompt + "Once more:"))
    assert are_valid(generate(processor, prompt + whole + "<|im_end|>\nAnd a dog?"))


def allowed_after(processor, *rows, width=49152):
    scores = torch.zeros(len(rows), width)
    masked = processor(torch.tensor(rows), scores)
    assert not scores.any()
    return [row.isfinite().nonzero().flatten().tolist() for row in masked]


def test_reset_makes_one_more_token_a_new_prompt(compiler):
    processor, tokenizer = GrammarProcessor(compiler.compile(Text("7"))), load_tokenizer(SMOLLM2)
    (seven,) = tokenizer.encode("7")
    assert allowed_after(processor, [500]) == [[seven]]
    assert allowed_after(processor, [500, seven], [500, 501]) == [[tokenizer.eos_token_id]] * 2
    processor.reset()
    assert allowed_after(processor, [500, seven]) == [[seven]]


@pytest.mark.parametrize("width", [49000, 49152 + 7, 50000])
def test_logits_may_be_wider_or_narrower_than_the_tokenizer(compiler, width):
    grammar, (quote,) = compiler.json_schema({"type": "string"}), load_tokenizer(SMOLLM2).encode('"')

    def inside_a_string(width):
        processor = GrammarProcessor(grammar)
        allowed_after(processor, [500], width=width)
        return allowed_after(processor, [500, quote], width=width)[0]

    assert inside_a_string(width) == [token for token in inside_a_string(49152) if token < width]


def test_a_vocabulary_that_cannot_stop_is_refused():
    with pytest.raises(ValueError, match="stop token"):
        GrammarProcessor(Compiler(Vocabulary([b"a"])).compile(Text("a")))
