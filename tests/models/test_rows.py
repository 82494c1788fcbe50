"""An operator's own row, in a file."""

import re
from pathlib import Path

import pytest
from native import HARBOUR_TOOLS, TIDE, forced, values
from turns import answer, asking

from strictcall.models.errors import LoadError
from strictcall.models.families import FAMILIES, Family, PastCall, find_family

DOCS = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
ROW = re.search(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1]


@pytest.mark.parametrize("saved", [ROW, "\ufeff" + ROW.replace("\n", "\r\n")], ids=["clean", "notepad"])
def test_the_documented_row_is_served(tmp_path, folder_of, saved):
    (path := tmp_path / "my row.toml").write_bytes(saved.encode())
    script = "<seed:tool_call>\n<function=get_tide>\n<parameter=days>2</parameter>\n<parameter=harbour>42</parameter>\n"
    model = forced(str(path), script + "</function>\n</seed:tool_call>", tokenizer=folder_of("tiny-text"))
    assert values(answer(model, asking("Go.", *HARBOUR_TOOLS))) == [TIDE]


@pytest.mark.parametrize("call", ["TOOL: $NAME\\nARGUMENTS: $ARGUMENTS", "$NAME\\nTOOL: $ARGUMENTS"])
def test_a_row_may_be_plain_words(tmp_path, folder_of, call):
    (path := tmp_path / "row.toml").write_text(f'[a]\ncall = "{call}"\nmarkers = "TOOL:"')
    model = forced(str(path), find_family(str(path)).write([PastCall(*TIDE)]), tokenizer=folder_of("tiny-text"))
    assert values(answer(model, asking("Go.", *HARBOUR_TOOLS))) == [TIDE]


def test_the_docs_name_every_family_and_field():
    assert [name for name in (*FAMILIES, *Family.model_fields) if f"`{name}`" not in DOCS and name != "name"] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "one row, not 0"),
        (b'[a]\nlike = "hermes"\n[b]\nlike = "a"', "one row, not 2"),
        (b'call = "$NAME $ARGUMENTS"', "before the row's heading"),
        (b"[a]\ncall = <x>", "line 2"),
        ('[a]\nlike = "hermes"'.encode("utf-16"), "utf-8"),
        (b'[a]\nlike = "nobody"', "no family 'nobody'"),
        (b'[a]\nlike = "hermes"\nseperator = ","', "seperator"),
        (b'[qwen.9]\nlike = "hermes"', "dot"),
        (b'[a]\nmarkers = "<x>"', "call: Field required"),
        (b'[a]\nlike = "hermes"\ncall = "<tool_call>$ARGUMENTS $NAME"', "NAME and then"),
        (b'[a]\ncall = "$NAME $ARGUMENTS"', "markers"),
        (b'[a]\nlike = "hermes"\nmarkers = ""', "markers"),
        (b'[a]\nlike = "hermes"\nclose = "$ID"', "only slot"),
        (b'[a]\nlike = "hermes"\nbefore_answer = "$NAME"', "only slot"),
        (b'[a]\nlike = "hermes"\nafter_preamble = "$THOUGHT"', "THOUGHT"),
        (b'[a]\nlike = "hermes"\nthinking = { open = "<$INDEX>" }', "only slot"),
        (b'[a]\nlike = "xlam2"\nstart = "Call:|"', "start"),
        (b'[a]\nlike = "hermes"\ncall = "<tool_call>$THOUGHT$NAME$ARGUMENTS"', "THOUGHT"),
        (b'[a]\nlike = "gemma4"\npython = true', "only one of"),
        (b'[a]\nlike = "hermes"\npairs = { before_key = "<" }', "pairs.before_value"),
        (b'[a]\nlike = "hermes"\npairs = { before_key = "", before_value = "", after_value = "" }', "pairs"),
        (b'[a]\nlike = "xlam2"\nstart = "["', "start"),
        (b'[a]\nlike = "hermes"\ninstructions = "{{ tools"', "instructions, line 1"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "row.toml").write_bytes(text)
    with pytest.raises(LoadError, match=cause):
        find_family(str(path))


@pytest.mark.parametrize(("name", "cause"), [("qwen4", "one of: hermes"), ("missing.toml", "No such file")])
def test_a_name_that_is_neither_a_family_nor_a_file_is_refused(name, cause):
    with pytest.raises(LoadError, match=cause):
        find_family(name)
