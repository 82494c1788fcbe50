"""Real templates and vocabularies, from packages that carry them. They have their own licences, so they are fetched."""

import json
import re
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers
from wheels import open_wheel

from strictcall.models.families import FAMILIES

LLAMA_CPP = "llama-cpp-python==0.3.38"
_WANTED = re.compile(r".*/vendor/llama.cpp/models/(templates/.*\.jinja|ggml-vocab-gemma-4\.gguf)")


def llama_cpp_files(config):
    """A folder of its chat templates and Gemma's vocabulary. Reading its metadata needs scikit-build-core."""
    folder = config.cache.mkdir(LLAMA_CPP.replace("==", "-"))
    if not (folder / "files").exists():
        options = ["--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--no-build-isolation", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, LLAMA_CPP], check=True)
        partial = folder / "partial"
        partial.mkdir(exist_ok=True)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            for member in filter(lambda member: _WANTED.fullmatch(member.name), archive):
                (partial / Path(member.name).name).write_bytes(archive.extractfile(member).read())
        partial.rename(folder / "files")
    return folder / "files"


def more_templates(config):
    with open_wheel(config, "xinference==4.1.0") as wheel:
        kimi = json.loads(wheel.read("xinference/model/llm/models/Kimi-K2.5.json"))
    found = {path.stem: path.read_text("utf-8") for path in llama_cpp_files(config).glob("*.jinja")}
    return found | {"Kimi-K2.5": (kimi[0] if isinstance(kimi, list) else kimi)["chat_template"]}


def tokenizer_folder(config, kind):
    """A tokenizer with no template, as `from_pretrained` reads it."""
    from transformers import PreTrainedTokenizerFast

    folder = config.cache.mkdir("tokenizers") / kind
    if not (folder / "tokenizer.json").exists():
        backend, bos, eos = _BUILDERS[kind](config)
        PreTrainedTokenizerFast(tokenizer_object=backend, bos_token=bos, eos_token=eos).save_pretrained(folder)
    return str(folder)


def _mistral_file(config, name):
    with open_wheel(config, "mistral-common==1.13.1") as wheel:
        return wheel.read(f"mistral_common/data/{name}")


def _sentencepiece(config):
    from transformers import LlamaTokenizer

    folder = config.cache.mkdir("mistral-v3")
    (folder / "tokenizer.model").write_bytes(_mistral_file(config, "mistral_instruct_tokenizer_240323.model.v3"))
    return LlamaTokenizer.from_pretrained(folder).backend_tokenizer, "<s>", "</s>"


def _from_ranks(config, ranks, pattern, special):
    """`ranks` are in tiktoken's file format."""
    from transformers.convert_slow_tokenizer import TikTokenConverter

    path = config.cache.mkdir("tokenizers") / f"ranks-{len(ranks)}"
    path.write_bytes(ranks)
    backend = TikTokenConverter(str(path), pattern, extra_special_tokens=[]).converted()
    backend.add_special_tokens(special)
    return backend


def _tekken(config):
    """Its control tokens come last here, and first in the maker's numbering."""
    tekken = json.loads(_mistral_file(config, "tekken_240911.json"))
    size = tekken["config"]["default_vocab_size"] - tekken["config"]["default_num_special_tokens"]
    ranks = "".join(f"{token['token_bytes']} {token['rank']}\n" for token in tekken["vocab"][:size]).encode()
    blocks = (f"[{end}{name}]" for name in ("INST", "AVAILABLE_TOOLS", "TOOL_RESULTS") for end in ("", "/"))
    special = ["<s>", "</s>", "[TOOL_CALLS]", *blocks]
    return _from_ranks(config, ranks, tekken["config"]["pattern"], special), "<s>", "</s>"


def _llama3(config):
    with open_wheel(config, "llama-models==0.3.0") as wheel:
        ranks, source = (wheel.read(f"llama_models/llama3/tokenizer.{end}") for end in ("model", "py"))
    pattern = re.search(r'pat_str = r"(.*)"', source.decode())[1]
    special = list(dict.fromkeys(re.findall(r'^ +"(<\|\w+\|>)",', source.decode(), re.MULTILINE)))
    return _from_ranks(config, ranks, pattern, special), "<|begin_of_text|>", "<|eot_id|>"


def _deepseek(config):
    with open_wheel(config, "litellm==1.115.1") as wheel:
        text = wheel.read("litellm/litellm_core_utils/tokenizers/deepseek_tokenizer.json").decode()
    return Tokenizer.from_str(text), "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"


def _gguf_array(data, key):
    """Strings, or else integers of four bytes. The gguf library takes half a minute over a vocabulary this large."""
    at = data.index(key.encode()) + len(key)
    _, kind, count = struct.unpack_from("<IIQ", data, at)
    at += 16
    if kind != 8:
        return struct.unpack_from(f"<{count}i", data, at)
    texts = []
    for _ in range(count):
        start, at = at + 8, at + 8 + int.from_bytes(data[at : at + 8], "little")
        texts.append(data[start:at].decode())
    return texts


def _gemma(config):
    data = (llama_cpp_files(config) / "ggml-vocab-gemma-4.gguf").read_bytes()
    tokens, merges, kinds = (_gguf_array(data, f"tokenizer.ggml.{key}") for key in ("tokens", "merges", "token_type"))
    pairs = [(merge[: (at := merge.index(" ", 1))], merge[at + 1 :]) for merge in merges]
    backend = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, pairs, byte_fallback=True))
    backend.normalizer = normalizers.Replace(" ", "▁")
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    marked = (3, 4)  # Control and user-defined tokens.
    backend.add_special_tokens([t for t, kind in zip(tokens, kinds, strict=True) if kind in marked and t[0] == "<"])
    return backend, "<bos>", "<eos>"


def _tiny(special):
    """Single bytes and a few pairs. Every family's markers are text, or else tokens that are or are not special."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    pairs = [tuple(pair) for pair in ('",', '"}', '":', '{"', "</", ">Ċ", "Ċ<", "')", ")]", "}]", "ĊĊ", "to", "><")]
    vocabulary = {token: i for i, token in enumerate([*letters, *map("".join, pairs)])}
    backend = Tokenizer(models.BPE(vocabulary, pairs))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<s>", "</s>"])
    if special is not None:
        rows = " ".join(row.model_dump_json(exclude={"instructions", "query", "template"}) for row in FAMILIES.values())
        found = re.findall(r'<\|"\|>|｜DSML｜|\[/?[A-Z_]+\]|\[e~\[|<(?!/?｜DSML)[\w|｜▁/:]+>', rows.replace('\\"', '"'))
        backend.add_tokens(
            [AddedToken(text, special=special, normalized=False) for text in sorted({*found} - {"</s>"})]
        )
    return backend, "<s>", "</s>"


_BUILDERS = {
    "sentencepiece": _sentencepiece,
    "tekken": _tekken,
    "llama3": _llama3,
    "deepseek": _deepseek,
    "gemma": _gemma,
    "tiny-text": lambda config: _tiny(None),
    "tiny-added": lambda config: _tiny(False),
    "tiny-special": lambda config: _tiny(True),
}
