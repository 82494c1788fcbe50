"""Runs schemathesis against a real server with a tiny random-weight model: fuzz_routes.py SCHEMATHESIS [options].

The server publishes no OpenAPI document, so one is made here from its request models.
"""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from strictcall.benchmarks.soak.process import serving
from strictcall.benchmarks.soak.tiny import save_tiny_model
from strictcall.server.anthropic import blocks
from strictcall.server.anthropic.request import MessagesRequest, Prompt
from strictcall.server.gemini.request import CountRequest, GenerateRequest
from strictcall.server.openai.chat_request import ChatRequest
from strictcall.server.openai.completions import CompletionRequest
from strictcall.server.openai.responses import items
from strictcall.server.openai.responses.request import ResponsesRequest
from strictcall.server.openai.responses.routes import Page

VERSIONS = ("v1", "v1beta")
ACTIONS = {"generateContent": GenerateRequest, "streamGenerateContent": GenerateRequest, "countTokens": CountRequest}
BODIES = {
    "/v1/chat/completions": ChatRequest,
    "/v1/completions": CompletionRequest,
    "/v1/responses": ResponsesRequest,
    "/v1/responses/input_tokens": ResponsesRequest,
    "/v1/messages": MessagesRequest,
    "/v1/messages/count_tokens": Prompt,
    **{f"/{version}/models/{{name}}:{action}": body for version in VERSIONS for action, body in ACTIONS.items()},
}
READS = ["/health", "/metrics", "/v1/responses/{id}", "/v1/responses/{id}/input_items"]
READS += [f"/{version}/models{name}" for version in VERSIONS for name in ("", "/{name}")]
OPERATIONS = [
    *(("post", path) for path in BODIES),
    *(("get", path) for path in READS),
    ("delete", "/v1/responses/{id}"),
]
QUERIES = {"input_items": Page.model_json_schema()["properties"], "{id}": {"stream": {"type": "boolean"}}}
QUERIES["streamGenerateContent"] = {"alt": {"enum": ["sse", "json"]}}


class _WithUnions(GenerateJsonSchema):
    """Our models pick among shapes in a function, which pydantic would describe as taking anything."""

    def generate_inner(self, schema):
        if schema["type"] != "function-plain":
            return super().generate_inner(schema)
        read = schema["function"]["function"]
        if read is blocks.read_message:
            shapes = {"user": blocks.UserMessage, "assistant": blocks.AssistantMessage}
            return self._tagged("role", shapes)
        shapes = items.SHAPES if read is items.read_item else inspect.getclosurevars(read).nonlocals.get("shapes")
        return self._tagged("type", shapes) if shapes else {}

    def _tagged(self, tag, shapes):
        def tagged(name, model):
            fields = self.generate_inner(model.__pydantic_core_schema__)
            return {"allOf": [fields, {"properties": {tag: {"const": name}}, "required": [tag]}]}

        return {"anyOf": [tagged(name, model) for name, model in shapes.items()]}


def document():
    models = [(model, "validation") for model in dict.fromkeys(BODIES.values())]
    bodies, shared = models_json_schema(
        models, ref_template="#/components/schemas/{model}", schema_generator=_WithUnions
    )
    paths = {}
    for method, path in OPERATIONS:
        places = re.findall(r"\{(\w+)\}", path)
        query = next((fields for end, fields in QUERIES.items() if path.endswith(end)), {})
        parameters = [{"in": "path", "name": name, "required": True, "schema": {"type": "string"}} for name in places]
        parameters += [{"in": "query", "name": name, "schema": schema} for name, schema in query.items()]
        operation = {"parameters": parameters, "responses": {"default": {"description": "Any."}}}
        if method == "post":
            content = {"application/json": {"schema": bodies[BODIES[path], "validation"]}}
            operation["requestBody"] = {"required": True, "content": content}
        paths.setdefault(path, {})[method] = operation
    about = {"title": "strictcall", "version": "0"}
    return {"openapi": "3.1.0", "info": about, "paths": paths, "components": {"schemas": shared["$defs"]}}


def main(schemathesis, *options):
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        save_tiny_model(folder / "model")
        (folder / "openapi.json").write_text(json.dumps(document()))
        # No MCP server is configured or allowed, so no request can make the server reach anything.
        flags = ["--context-length", 2048, "--audit-log", folder / "audit.jsonl"]
        with serving(folder / "model", *flags, STRICTCALL_STORE=folder / "responses.sqlite") as server:
            command = [Path(schemathesis).absolute(), "run", "openapi.json", "--url", server.url, *options]
            command += ["--checks", "is_served_or_refused", "--request-timeout", "60", "--max-redirects", "0"]
            command += ["--suppress-health-check", "all", "--warnings", "off", "--continue-on-failure"]
            here = Path(__file__).absolute().parent
            hooks = {"SCHEMATHESIS_HOOKS": "route_hooks", "PYTHONPATH": f"{here}{os.pathsep}{here.parent}"}
            status = subprocess.run(command, cwd=folder, env=os.environ | hooks | {"NO_PROXY": "*"}).returncode
            print(
                *re.findall(r"(?m)^strictcall_(?:requests|calls|dead_ends)_total.*", server.http.get("/metrics").text),
                sep="\n",
            )
            print(f"The server took {sum(server.process.cpu_times()[:2]):.0f} s of CPU.")
            log = "".join(server.log)
            assert "Traceback" not in log, log[log.index("Traceback") :][:10_000]
            assert server.metrics()["strictcall_failed_checks_total"] == 0
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
