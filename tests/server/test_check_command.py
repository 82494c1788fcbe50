"""`strictcall check`."""

import json
import re

import pytest
from serving import HELLO, closed, json_format, tool

from strictcall.models.conversation import ResponseFormat, Tool
from strictcall.server.check.documents import Skipped, find_subjects
from strictcall.server.cli import main
from strictcall.server.gemini.schemas import from_gemini

SCHEMA = closed(cityName={"type": "string"})
UPPER = SCHEMA | {"type": "OBJECT", "properties": {"cityName": {"type": "STRING"}}}
FLAT = {"type": "function", "name": "f", "parameters": SCHEMA}
F, ANSWER = Tool("f", schema=SCHEMA), ResponseFormat(SCHEMA, "response format answer")
UNNAMED = ResponseFormat(SCHEMA, "response format")
DANGLING = closed(box={"$ref": "#/$defs/Box"})

SHAPES = {
    "schema": (SCHEMA, [ResponseFormat(SCHEMA, "schema")]),
    "schema with a name": (SCHEMA | {"name": "x"}, [ResponseFormat(SCHEMA | {"name": "x"}, "schema")]),
    "schemas": ([{"minLength": 1}, True], [ResponseFormat({"minLength": 1}, "schema"), ResponseFormat(True, "schema")]),
    "chat tool": (tool("f", SCHEMA), [F]),
    "chat tools": ([tool("f", SCHEMA, strict=True), tool("g")], [Tool("f", schema=SCHEMA, strict=True), Tool("g")]),
    "chat request": (
        {"messages": HELLO, "tools": [tool("f", SCHEMA)], "response_format": json_format(SCHEMA)},
        [F, ANSWER],
    ),
    "chat format": (json_format(SCHEMA), [ANSWER]),
    "chat custom": ([{"type": "custom", "custom": {"name": "c"}}, tool("f", SCHEMA)], [Skipped("c"), F]),
    "legacy functions": ({"functions": [{"name": "f", "parameters": SCHEMA}, {"name": "g"}]}, [F, Tool("g")]),
    "batch line": ({"custom_id": "1", "body": {"tools": [tool("f", SCHEMA)]}}, [F]),
    "responses tools": (
        [FLAT, {"type": "web_search"}, {"type": "custom", "name": "patch", "format": {"type": "text"}}],
        [F, Skipped("web_search"), Skipped("patch")],
    ),
    "responses namespace": ([{"type": "namespace", "name": "ns", "tools": [FLAT]}], [Tool("ns.f", schema=SCHEMA)]),
    "responses request": (
        {
            "input": [{"type": "additional_tools", "tools": [FLAT]}],
            "text": {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}},
        },
        [F, ANSWER],
    ),
    "anthropic request": (
        {
            "tools": [{"type": "custom", "name": "f", "input_schema": SCHEMA}, {"type": "bash_1", "name": "bash"}],
            "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        },
        [F, Skipped("bash"), UNNAMED],
    ),
    "gemini request": (
        {
            "tools": [{"functionDeclarations": [{"name": "f", "parameters": UPPER}]}, {"googleSearch": {}}],
            "generationConfig": {"responseSchema": UPPER},
        },
        [F, Skipped("google_search"), UNNAMED],
    ),
    "gemini in snake case": (
        {
            "tools": {"function_declarations": [{"name": "f", "parameters_json_schema": SCHEMA}]},
            "generation_config": {"response_json_schema": SCHEMA},
        },
        [F, UNNAMED],
    ),
    "gemini declarations": ([{"name": "f", "parameters": UPPER}], [F]),
    "gemini schema": (UPPER, [ResponseFormat(SCHEMA, "schema")]),
    "mcp": ({"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "f", "inputSchema": SCHEMA}]}}, [F]),
    "bedrock": ({"toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}]}}, [F]),
    "ollama request": ({"messages": HELLO, "format": SCHEMA}, [UNNAMED]),
}


@pytest.fixture
def check(tmp_path, capsys):
    def run(document, *flags):
        file = tmp_path / "tools.json"
        file.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
        status, output = main(["check", str(file), *flags]), capsys.readouterr()
        lines = re.sub(r"\d+\.\d\d ms", "TIME", output.out + output.err).splitlines()
        return status, [" ".join(line.split()) for line in lines]

    return run


@pytest.mark.parametrize("shape", SHAPES)
def test_every_vendors_shape_is_read(shape):
    document, subjects = SHAPES[shape]
    assert find_subjects(document) == subjects


def test_geminis_dialect_is_translated_and_property_names_are_left_alone():
    room = {"type": "INTEGER", "format": "enum", "enum": ["101"], "nullable": True, "title": None}
    items = {"any_of": [{"ref": "#/defs/Room"}, {"type": "STRING", "enum": ["1"]}, {"type": "TYPE_UNSPECIFIED"}]}
    assert from_gemini({"properties": {"min_items": {"min_items": "1", "items": items}}, "defs": {"Room": room}}) == {
        "properties": {
            "min_items": {
                "minItems": 1,
                "items": {"anyOf": [{"$ref": "#/$defs/Room"}, {"type": "string", "enum": ["1"]}, {}]},
            }
        },
        "$defs": {"Room": {"type": "integer", "format": "enum", "enum": [101, None], "nullable": True}},
    }


def test_json_schemas_own_references_survive_geminis_dialect():
    schema = {"$ref": "#/$defs/Room", "$defs": {"Room": {"type": "STRING"}}}
    assert from_gemini(schema) == schema | {"$defs": {"Room": {"type": "string"}}}


def test_each_tool_gets_a_verdict_and_a_guard_is_no_failure(check):
    tags = closed(tags={"type": "array", "items": {"type": "object"}, "uniqueItems": True})
    assert check([tool("plain", SCHEMA), tool("tag", tags), tool("ping"), {"type": "web_search"}]) == (
        0,
        [
            "plain enforced TIME",
            "tag guarded TIME 'uniqueItems' at #/properties/tags/uniqueItems",
            "ping enforced TIME it takes no arguments",
            "web_search skipped it has no JSON Schema",
            "2 enforced, 1 guarded, 1 skipped",
        ],
    )


def test_the_work_limit_is_a_flag_as_in_the_server(check):
    schema = {"const": list(range(2000))}
    assert [check(schema, *flags)[0] for flags in ([], ["--max-compile-work", "2000"])] == [0, 1]


def test_tools_that_are_too_costly_together_are_refused(check):
    status, lines = check([tool(f"t{index}", closed(a={"const": [index] * 30_000})) for index in range(4)])
    assert status == 1
    assert lines[-2:] == [
        "(all tools) refused the schemas together take more work to compile than max_compile_work allows",
        "4 enforced, 1 refused",
    ]


def test_a_refusal_says_why_and_fails_but_the_rest_is_still_checked(check):
    status, lines = check({"tools": [tool("ship", DANGLING)], "response_format": json_format(SCHEMA)})
    assert status == 1 and lines[0].startswith("ship refused TIME '$ref' at #/properties/box")
    assert lines[1:] == ["response format answer enforced TIME", "1 enforced, 1 refused"]


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [tool("f", SCHEMA)]},
        {"tools": [tool("f", SCHEMA), tool("f", SCHEMA)]},
        {"tools": [tool("f", DANGLING)]},
        {"tools": [tool("f", UPPER)]},
        {"tools": [tool("f", {"type": "string"})]},
        {"tools": [tool("f", {"properties": {"a": {}}, "minProperties": 2})]},
        {"response_format": json_format({"type": "string"})},
        {"response_format": json_format({"type": "integer", "minimum": 2, "maximum": 1})},
    ],
)
def test_it_refuses_what_the_server_refuses(check, server, fields):
    status, _ = check({"messages": HELLO} | fields)
    assert status == (server.post(**fields).status_code == 400)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_people_save_them(check, encoding):
    text = json.dumps([tool("väder", SCHEMA)], indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    assert check(text.encode(encoding)) == (0, ["väder enforced TIME", "1 enforced"])


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (b" \r\n", "it is empty"),
        (b'[\n{"name": "f",}]', "trailing comma"),
        (b"[\n  // tools\n]", "line 2, column 3, found '// tools'"),
        (b"```json\n{}\n```", "found '```json'"),
        (b'{"tools": [', "found the end"),
        (b'{"title": "v\xe4der"}', "Not valid UTF-8"),
        (b'{"maximum": NaN}', "maximum"),
        (b"[" * 50_000, "nested"),
        ([], "holds no"),
        ({"messages": HELLO}, "holds no"),
        ({"name": "a-package", "version": "1.0"}, "holds no"),
        ({"tols": [FLAT]}, "holds no"),
        ({"tools": ["f"]}, "'f'"),
        ({"tools": [{"type": "function", "function": {}}]}, "no name"),
        ({"tools": [FLAT], "response_format": {"type": "json_schema"}}, "no 'schema'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_never_called_enforced(check, document, words):
    status, [line] = check(document)
    assert status == 2 and "tools.json" in line and words in line


def test_a_missing_file(capsys, tmp_path):
    assert main(["check", str(tmp_path / "missing.json")]) == 2
    assert "No such file" in capsys.readouterr().err


def test_a_name_cannot_forge_a_line(check):
    _, lines = check([tool("a\n9 enforced\x1b[2J", SCHEMA)])
    assert len(lines) == 2 and lines[0].startswith(r"a\n9 enforced\x1b[2J")
