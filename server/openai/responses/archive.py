"""One caller's view of the store, in the API's terms: what is missing is an error that names it."""

from collections.abc import Sequence
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool

from strictcall.server.errors import ApiError
from strictcall.server.jsontext import Json
from strictcall.server.openai.responses.ids import is_response_id, item_id, response_of
from strictcall.server.openai.responses.items import ApprovalRequest, Item, Reference, read_item
from strictcall.server.store.store import Exchange, Store


@dataclass(frozen=True)
class Archive:
    store: Store | None
    owner: str

    async def response(self, id: str) -> Json:
        if self.store and is_response_id(id) and (found := await self.store.response(self.owner, id)):
            return found
        raise ApiError(self._not_found("Response", id), status=404, code="not_found")

    async def delete(self, id: str) -> None:
        if not (self.store and is_response_id(id) and await self.store.delete(self.owner, id)):
            raise ApiError(self._not_found("Response", id), status=404, code="not_found")

    async def input_items(self, id: str) -> list[Json]:
        """All that the model was given for this response, as far as it is still stored."""
        if not (chain := await self._chain(id)):
            raise ApiError(self._not_found("Response", id), status=404, code="not_found")
        return [*items_of(chain[:-1]), *chain[-1].input]

    async def items_up_to(self, id: str | None) -> list[Item]:
        """The whole conversation that ends with this response. With its start gone, a reply would be quietly wrong."""
        if not id:
            return []
        chain = await self._chain(id)
        if missing := chain[0].previous_id if chain else id:
            message = self._not_found("An earlier response of this conversation" if chain else "Response", missing)
            raise ApiError(message, "previous_response_id", code="previous_response_not_found")
        return await run_in_threadpool(list, map(read_item, items_of(chain)))

    async def resolve(self, sent: list[Item], earlier: Sequence[Item]) -> list[Item]:
        """With each reference replaced by its item, or dropped if the conversation already has that."""
        if not (wanted := {item.id for item in sent if isinstance(item, Reference)}):
            return sent
        found: dict[str, Json] = {}
        for side in ("output", "input"):
            responses = set(filter(None, map(response_of, wanted - found.keys())))
            if self.store and responses:
                found = {item["id"]: item for item in await self.store.items(self.owner, responses, side)} | found
        return await run_in_threadpool(self._substitute, sent, found, {item.id for item in earlier})

    def _substitute(self, sent: list[Item], found: dict[str, Json], seen: set[str | None]) -> list[Item]:
        items = []
        for index, item in enumerate(sent):
            if not isinstance(item, Reference):
                items.append(item)
            elif item.id not in seen and item.id in found:
                items.append(read_item(found[item.id]))
            elif item.id not in seen:
                raise ApiError(self._not_found("Item", item.id), f"input[{index}].id", status=404, code="not_found")
            seen.add(item.id)
        return items

    async def save(self, response: Json, sent: Sequence[Item], earlier: Sequence[Item]) -> None:
        if self.store and response["store"]:
            items = await run_in_threadpool(with_ids, response["id"], sent, earlier)
            exchange = Exchange(response["id"], response["previous_response_id"] or None, items, response["output"])
            await self.store.save(self.owner, exchange, {key: response[key] for key in response if key != "output"})

    async def _chain(self, id: str) -> list[Exchange]:
        return await self.store.chain(self.owner, id) if self.store and is_response_id(id) else []

    def _not_found(self, what: str, id: str) -> str:
        why = "it was never stored for this key, or was deleted, or expired" if self.store else "--store is off"
        return f"{what} with id {id[:80]!r} not found: {why}."


def items_of(chain: Sequence[Exchange]) -> list[Json]:
    return [item for exchange in chain for item in (*exchange.input, *exchange.output)]


def with_ids(response_id: str, sent: Sequence[Item], earlier: Sequence[Item]) -> list[Json]:
    """Pages of a listing are found by id, so each item needs its own. An answer refers to an approval request's."""
    taken, resources = {None, "", *(item.id for item in earlier)}, []
    for index, item in enumerate(sent):
        resource = item.resource()
        if item.id in taken and not isinstance(item, ApprovalRequest):
            resource["id"] = item_id(response_id, item.type, f"i{index}")
        taken.add(item.id)
        resources.append(resource)
    return resources
