"""The same small agent on each vendor's SDK. It keeps its history as that SDK's users do."""

import json
from dataclasses import dataclass, field

from google.genai import types
from serving import named, subset
from vendor_sdks import Anthropic, Gemini, anthropic_tool, gemini_tools

SYSTEM = "Use the tools when they help."


@dataclass
class Said:
    text: str = ""
    calls: list = field(default_factory=list)
    is_cut: bool = False
    prompt_tokens: int = field(default=0, compare=False)
    cached_tokens: int = field(default=0, compare=False)


@dataclass
class Task:
    question: str = "Hello"
    tools: tuple = ()
    mode: str = "auto"
    name: str | None = None
    allowed: tuple = ()
    parallel: bool = True
    schema: dict | None = None
    max_tokens: int = 100


class Agent:
    def __init__(self, server, task):
        self.server, self.task, self.pending = server, task, []
        self.history = [{"role": "user", "content": task.question}]

    @staticmethod
    def can(task):
        return True


class ChatAgent(Agent):
    def turn(self, stream):
        task = self.task
        choice = named(task.name) if task.name else subset(task.mode, *task.allowed) if task.allowed else task.mode
        request = {"model": "any", "messages": [{"role": "system", "content": SYSTEM}, *self.history], "temperature": 0}
        request["max_tokens"] = task.max_tokens
        request["extra_body"] = {"tools": task.tools, "tool_choice": choice, "parallel_tool_calls": task.parallel}
        if task.schema:
            request["extra_body"]["response_format"] = {"type": "json_schema", "json_schema": {"schema": task.schema}}
        if stream:
            with self.server.sdk.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
                reply = events.until_done().current_completion_snapshot
        else:
            reply = self.server.sdk.chat.completions.create(**request)
        message, is_cut, usage = reply.choices[0].message, reply.choices[0].finish_reason == "length", reply.usage
        self.history.append(message.model_dump(warnings=False))
        self.pending = [] if is_cut else message.tool_calls or []
        calls = [(each.function.name, json.loads(each.function.arguments)) for each in self.pending]
        return Said(
            message.content or "", calls, is_cut, usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens
        )

    def answer(self, results):
        for call, result in zip(self.pending, results, strict=True):
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})


class ResponsesAgent(Agent):
    def turn(self, stream):
        task, choice = self.task, self.task.mode
        if task.name:
            choice = {"type": "function", "name": task.name}
        elif task.allowed:
            names = [{"type": "function", "name": name} for name in task.allowed]
            choice = {"type": "allowed_tools", "mode": task.mode, "tools": names}
        reply = self.server.sdk.responses.create(
            model="any",
            instructions=SYSTEM,
            input=self.history,
            tools=[{"type": "function", "strict": False} | each["function"] for each in task.tools],
            tool_choice=choice,
            parallel_tool_calls=task.parallel,
            text=task.schema and {"format": {"type": "json_schema", "name": "", "schema": task.schema}},
            max_output_tokens=task.max_tokens,
            temperature=0,
            store=False,
            stream=stream,
        )
        if stream:
            reply = list(reply)[-1].response
        assert reply.status != "failed", reply.error.message
        self.history += reply.output
        self.pending = [item for item in reply.output if item.type == "function_call" and item.status == "completed"]
        calls, usage = [(each.name, json.loads(each.arguments)) for each in self.pending], reply.usage
        is_cut = reply.status == "incomplete"
        return Said(reply.output_text, calls, is_cut, usage.input_tokens, usage.input_tokens_details.cached_tokens)

    def answer(self, results):
        for call, result in zip(self.pending, results, strict=True):
            self.history.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


class AnthropicAgent(Agent):
    @staticmethod
    def can(task):
        return not task.allowed

    def turn(self, stream):
        task, api = self.task, Anthropic(self.server)
        choice = {"type": "tool", "name": task.name} if task.name else {"type": task.mode.replace("required", "any")}
        request = {
            "model": "any",
            "system": SYSTEM,
            "messages": self.history,
            "tools": [anthropic_tool(each) for each in task.tools],
            "tool_choice": choice | ({} if task.parallel else {"disable_parallel_tool_use": True}),
            "output_config": {"format": task.schema and {"type": "json_schema", "schema": task.schema}},
            "max_tokens": task.max_tokens,
            "extra_body": {"temperature": 0},
        }
        if stream:
            with api.sdk.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = api.sdk.messages.create(**request)
        self.history.append(reply.to_param())
        self.pending = [block for block in reply.content if block.type == "tool_use"]
        assert (reply.stop_reason == "tool_use") == bool(self.pending)
        text, cached = "".join(getattr(b, "text", "") for b in reply.content), reply.usage.cache_read_input_tokens
        calls = [(block.name, block.input) for block in self.pending]
        return Said(text, calls, reply.stop_reason == "max_tokens", reply.usage.input_tokens + cached, cached)

    def answer(self, results):
        pairs = zip(self.pending, results, strict=True)
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": result} for call, result in pairs]
        self.history.append({"role": "user", "content": blocks})


class GeminiAgent(Agent):
    def __init__(self, server, task):
        super().__init__(server, task)
        self.history = [types.UserContent(task.question)]

    @staticmethod
    def can(task):
        return task.parallel

    def turn(self, stream):
        task, api = self.task, Gemini(self.server)
        mode = "ANY" if task.name or task.mode == "required" else task.mode.upper()
        calling = {"mode": mode, "allowed_function_names": [task.name] if task.name else list(task.allowed)}
        config = {
            "system_instruction": SYSTEM,
            "tools": gemini_tools(*task.tools),
            "tool_config": {"function_calling_config": calling},
            "response_mime_type": task.schema and "application/json",
            "response_json_schema": task.schema,
            "max_output_tokens": task.max_tokens,
            "temperature": 0,
        }
        request, models = {"model": "any", "contents": self.history, "config": config}, api.sdk.models
        chunks = list(models.generate_content_stream(**request)) if stream else [models.generate_content(**request)]
        self.history += [chunk.candidates[0].content for chunk in chunks]
        self.pending = [call for chunk in chunks for call in chunk.function_calls or []]
        text, usage = "".join(part.text or "" for chunk in chunks for part in chunk.parts), chunks[-1].usage_metadata
        calls, is_cut = [(c.name, c.args) for c in self.pending], chunks[-1].candidates[0].finish_reason != "STOP"
        return Said(text, calls, is_cut, usage.prompt_token_count, usage.cached_content_token_count)

    def answer(self, results):
        pairs = zip(self.pending, results, strict=True)
        parts = [types.Part.from_function_response(name=call.name, response={"output": text}) for call, text in pairs]
        self.history.append(types.UserContent(parts))


AGENTS = {"chat": ChatAgent, "responses": ResponsesAgent, "anthropic": AnthropicAgent, "gemini": GeminiAgent}
