"""A server of the four APIs with known delays, and with faults chosen by the first part of the path."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, StreamingResponse
from starlette.routing import Route

APIS = ["chat", "responses", "anthropic", "gemini"]
CALL = ("get_weather", {"city": "Oslo", "unit": "celsius"})
INPUT_TOKENS, OUTPUT_TOKENS = 100, 30

# Each API gives four stages of events: a first token, the tools' names, their arguments, and the end.


def chat(calls, is_cut):
    def chunk(finish=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    yield [chunk(role="assistant", content=""), chunk(content="Well")]
    yield [chunk(tool_calls=[{"index": i, "function": {"name": name}}]) for i, (name, _) in calls]
    yield [chunk(tool_calls=[{"index": i, "function": {"arguments": json.dumps(values)}}]) for i, (_, values) in calls]
    yield [chunk("length" if is_cut else "tool_calls"), {"choices": [], "usage": usage}]


def responses(calls, is_cut):
    def event(kind, **fields):
        return {"type": f"response.{kind}", **fields}

    status = "incomplete" if is_cut else "completed"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    yield [event("output_text.delta", delta="Well")]
    yield [event("output_item.added", output_index=i, item={"type": "function_call", "name": n}) for i, (n, _) in calls]
    yield [event("function_call_arguments.delta", output_index=i, delta=json.dumps(v)) for i, (_, v) in calls]
    yield [event(status, response={"status": status, "usage": usage})]


def anthropic(calls, is_cut):
    def delta(index, kind, **fields):
        return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **fields}}

    usage = {"input_tokens": INPUT_TOKENS - 60, "cache_read_input_tokens": 60, "output_tokens": 1}
    stop = {"stop_reason": "max_tokens" if is_cut else "tool_use"}
    yield [{"type": "message_start", "message": {"usage": usage}}, delta(0, "text_delta", text="Well")]
    yield [
        {"type": "content_block_start", "index": i, "content_block": {"type": "tool_use", "name": name}}
        for i, (name, _) in calls
    ]
    yield [delta(i, "input_json_delta", partial_json=json.dumps(values)) for i, (_, values) in calls]
    yield [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}]


def gemini(calls, is_cut):
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    yield [{"candidates": [{"content": {"parts": [{"text": "Well"}]}}]}]
    yield []
    yield [{"candidates": [{"content": {"parts": [{"functionCall": {"name": n, "args": v}}]}}]} for _, (n, v) in calls]
    yield [{"candidates": [{"finishReason": "MAX_TOKENS" if is_cut else "STOP"}], "usageMetadata": usage}]


class Mock:
    """`answer(body)` gives the calls, `delays(body)` the seconds before each stage, and `slots` limits the load."""

    def __init__(self, url):
        self.url, self.requests, self.most_at_once, self.running = url, [], 0, 0
        self.events = None  # If set, these are sent as they are.
        self.answer, self.delays, self.slots = lambda body: [CALL], lambda body: [0] * 4, asyncio.Semaphore(1000)

    def target(self, behaviour="good", api="chat", **options):
        options = {"api": api, "name": f"{behaviour} {api}", "model": "m"} | options
        return f"{self.url}/{behaviour}/v1" + "".join(f",{name}={value}" for name, value in options.items())

    async def respond(self, request):
        behaviour, path, body = request.path_params["behaviour"], request.path_params["path"], await request.json()
        self.requests.append(SimpleNamespace(behaviour=behaviour, path=path, headers=request.headers, body=body))
        if behaviour.isdigit():  # As some servers do, it repeats what it was sent.
            error = {"message": f"<b>No</b> [red]\x1b[2J {dict(request.headers)}", "code": int(behaviour)}
            return JSONResponse({"error": error}, int(behaviour))
        if behaviour == "moved":
            return RedirectResponse(f"{self.url}/good/{path}", 307)
        api = {"completions": chat, "responses": responses, "messages": anthropic}.get(path.split("/")[-1], gemini)
        calls = [("get_weather", {"city": 7})] if behaviour == "invalid" else self.answer(body)
        stages = list(api(list(enumerate(calls, 1)), behaviour == "cut"))[: 3 if behaviour == "dropped" else 4]
        stages = [self.events] if self.events else stages
        delays = [60] * 4 if behaviour == "hung" else self.delays(body)
        return StreamingResponse(self.stream(stages, delays), media_type="text/event-stream")

    async def stream(self, stages, delays):
        async with self.slots:
            self.running += 1
            self.most_at_once = max(self.most_at_once, self.running)
            try:
                for events, delay in zip(stages, delays, strict=False):
                    await asyncio.sleep(delay)
                    for event in events:
                        name = f"event: {event['type']}\n" if "type" in event else ""
                        yield f"{name}data: {json.dumps(event)}\n\n"
            finally:
                self.running -= 1


@contextmanager
def mock_api():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        mock = Mock(f"http://127.0.0.1:{listener.getsockname()[1]}")
        app = Starlette(routes=[Route("/{behaviour}/{path:path}", mock.respond, methods=["POST"])])
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield mock
        finally:
            server.should_exit = True
            thread.join(30)
