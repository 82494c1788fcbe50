"""The routes under /v1/responses."""

from typing import Literal

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from strictcall.server.body import parse_body, read_body
from strictcall.server.errors import ApiError
from strictcall.server.gateway import Gateway
from strictcall.server.jsontext import Json, dump_json
from strictcall.server.mcp.turns import Turns
from strictcall.server.openai.custom_tools import unwrap_inputs
from strictcall.server.openai.responses.archive import Archive
from strictcall.server.openai.responses.ids import new_response_id
from strictcall.server.openai.responses.output import Output
from strictcall.server.openai.responses.reply import Reply
from strictcall.server.openai.responses.request import read_request
from strictcall.server.openai.responses.translation import Translation
from strictcall.server.replies import EventStream, json_response, merge_choices, whole_reply
from strictcall.server.settings import Settings
from strictcall.server.store.store import Store
from strictcall.server.visit import visit_of


def responses_routes(gateway: Gateway, settings: Settings, store: Store | None) -> list[Route]:
    turns = Turns(gateway, settings)

    def archive_of(request: Request) -> Archive:
        return Archive(store, visit_of(request).caller.name)

    async def translate(request: Request) -> Translation:
        body = await run_in_threadpool(read_request, await read_body(request, settings), settings)
        earlier = await archive_of(request).items_up_to(body.previous_response_id)
        sent = await archive_of(request).resolve(body.input, earlier)
        return await run_in_threadpool(Translation, body, earlier, sent, settings)

    async def create(request: Request) -> Response:
        asked = await translate(request)
        with asked.placing_refusals():
            turn = await turns.start(visit_of(request), asked.conversation, asked.sampling, asked.mcp)
        body, id = asked.request, new_response_id()

        async def save(response: Json) -> None:
            try:
                await archive_of(request).save(response, asked.sent, asked.earlier)
            except ApiError as error:
                visit_of(request).error = error  # In a stream, nothing else would record it.
                raise

        head = {"id": id, "model": gateway.model_name, "store": body.store and store is not None} | body.echo()
        events = unwrap_inputs(turn.stream(), {entry.name for entry in asked.catalogue.entries if entry.is_custom})
        reply = Reply(head, merge_choices(visit_of(request), [events]), Output(id, asked.catalogue, body), save)
        if body.stream:
            return EventStream(reply.frames(), settings.keep_alive_seconds, reply.in_progress)
        return await whole_reply(request, reply.whole())

    async def count_tokens(request: Request) -> Response:
        asked = await translate(request)
        with asked.placing_refusals():
            tokens = await turns.count_tokens(visit_of(request), asked.conversation, asked.mcp)
        return json_response({"object": "response.input_tokens", "input_tokens": tokens})

    async def retrieve(request: Request) -> Response:
        if request.query_params.get("stream", "").lower() == "true":
            raise ApiError("A stored response cannot be streamed again.", "stream", code="unsupported_parameter")
        return json_response(await archive_of(request).response(request.path_params["id"]))

    async def delete(request: Request) -> Response:
        await archive_of(request).delete(id := request.path_params["id"])
        return json_response({"id": id, "object": "response", "deleted": True})

    async def list_input_items(request: Request) -> Response:
        page = parse_body(dump_json(dict(request.query_params)).encode(), Page, settings, {})
        return json_response(page.of(await archive_of(request).input_items(request.path_params["id"])))

    return [
        Route("/v1/responses", create, methods=["POST"]),
        Route("/v1/responses/input_tokens", count_tokens, methods=["POST"]),
        Route("/v1/responses/{id}", retrieve),
        Route("/v1/responses/{id}", delete, methods=["DELETE"]),
        Route("/v1/responses/{id}/input_items", list_input_items),
    ]


class Page(BaseModel):
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"
    after: str = ""

    def of(self, items: list[Json]) -> Json:
        items = items if self.order == "asc" else items[::-1]
        starts = {item["id"]: index + 1 for index, item in enumerate(items)} | {"": 0}
        if (start := starts.get(self.after)) is None:
            raise ApiError(f"No input item has the id {self.after[:80]!r}.", "after", code="invalid_value")
        data = items[start : start + self.limit]
        first, last = (data[0]["id"], data[-1]["id"]) if data else ("", "")
        has_more = start + self.limit < len(items)
        return {"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": has_more}
