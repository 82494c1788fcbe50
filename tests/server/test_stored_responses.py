"""Stored responses, on SQLite and on a real PostgreSQL."""

import json
import sqlite3
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import openai
import pytest
import sqlalchemy as sa
from postgres import needing_postgres
from responding import GET_WEATHER, NOTE, events, listed, post, refusal, result_of, whole
from scripted import scripted_model
from serving import HELLO, call, error_of, serving, wait_until

from strictcall.benchmarks.soak.drills.postgres import PASSWORD, running_postgres
from strictcall.server.errors import CommandError
from strictcall.server.sources import read_settings
from strictcall.server.store import impatient
from strictcall.server.store import store as store_module
from strictcall.server.store.database import open_database

TOOLS = [GET_WEATHER, NOTE]
CALLS = f"Let me see.\n{call('get_weather', {'city': 'Oslo'})}\n{call('note', {'input': 'Asked'})}"
ODD_TEXT = "nul \0, \U0001f9a9, '; DROP TABLE strictcall_responses; -- %s :id"


@pytest.fixture(scope="module")
def postgres():
    with needing_postgres(), running_postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "a folder?" / "responses.sqlite")
    return request.getfixturevalue("postgres").new_database()


def start(place, **settings):
    return serving(scripted_model("Hi"), store=place, **settings)


@contextmanager
def connected(place):
    engine = open_database(place)
    with engine.begin() as connection:
        yield lambda statement, *rows: connection.execute(sa.text(statement), *rows)
    engine.dispose()


def stored_ids(place):
    with connected(place) as sql:
        return set(sql("SELECT id FROM strictcall_responses").scalars())


def assert_unreachable(server, response):
    for path in (response.id, f"{response.id}/input_items"):
        assert error_of(server.http.get(f"/v1/responses/{path}"), 404)["code"] == "not_found"
    assert error_of(server.http.delete(f"/v1/responses/{response.id}"), 404)
    assert refusal(server, previous_response_id=response.id)["code"] == "previous_response_not_found"
    assert refusal(server, 404, input=[*HELLO, {"id": response.output[0].id}])["param"] == "input[1].id"


def test_a_conversation_goes_on_after_a_restart_as_if_it_were_sent_whole(place):
    question = {"role": "user", "content": ODD_TEXT}
    with start(place) as server:
        server.play(CALLS, "Rain")
        first = whole(server, [question], tools=TOOLS, instructions="Only this once.")
        results = [result_of(item, "Done") for item in first.output[1:]]
        second = whole(server, results, tools=TOOLS, previous_response_id=first.id)
        whole(server, "A branch", previous_response_id=first.id)
    with start(place) as server:
        assert [server.sdk.responses.retrieve(each.id).to_dict() for each in (first, second)] == [
            each.to_dict() for each in (first, second)
        ]
        whole(server, [question, *first.output, *results, *second.output, *HELLO], tools=TOOLS)
        whole(server, tools=TOOLS, previous_response_id=second.id)
        references = [{"type": "item_reference", "id": item.id} for item in listed(server, second.id, order="asc").data]
        whole(server, [*references, *[{"id": second.output[0].id}] * 2, *HELLO], tools=TOOLS)
        assert len(set(server.engine.prompts)) == 1 and "DROP TABLE" in server.engine.prompts[0]


def test_a_replica_can_read_a_response_as_soon_as_its_last_event_comes(place, monkeypatch):
    dump = store_module.dump_json
    monkeypatch.setattr(store_module, "dump_json", lambda value: time.sleep(0.1) or dump(value))  # a slow write
    with start(place) as one, start(place) as other:
        with one.sdk.responses.create(model="any", input="Hello", stream=True) as stream:
            last = next(event for event in stream if event.type == "response.completed")
            assert other.sdk.responses.retrieve(last.response.id).to_dict() == last.response.to_dict()
        other.sdk.responses.delete(last.response.id)
        assert_unreachable(one, last.response)


def test_a_response_belongs_to_the_keys_name_and_not_its_secret(place):
    with start(place, api_key="old-secret") as server:
        server.sdk.api_key = "old-secret"
        response = whole(server)
    with start(place) as keyless:
        assert_unreachable(keyless, response)
    with start(place, api_key="new-secret") as server:
        assert server.sdk.with_options(api_key="new-secret").responses.retrieve(response.id).output_text == "Hi"
    with connected(place) as sql:
        assert "secret" not in str(sql("SELECT * FROM strictcall_responses").all())


def test_store_false_writes_nothing(place):
    with start(place) as server:
        kept = whole(server)
        assert events(server, store=False)[-1]["type"] == "response.completed"
        assert_unreachable(server, whole(server, store=False, previous_response_id=kept.id))
    assert stored_ids(place) == {kept.id}


def test_nothing_expires_but_by_the_operators_retention(place, monkeypatch):
    monkeypatch.setattr(store_module, "SWEEP_ROWS", 1)
    with start(place) as server:
        old, _ = whole(server), whole(server)
        with connected(place) as sql:
            sql(f"UPDATE strictcall_responses SET stored_at = stored_at - {10 * 365 * 86_400}")
        new = whole(server, previous_response_id=old.id)
    with start(place, store_retention_days=30) as server:
        wait_until(lambda: stored_ids(place) == {new.id})
        assert old.id in refusal(server, previous_response_id=new.id)["message"]
        assert [item.content[0].text for item in listed(server, new.id).data] == ["Hello"]
        with connected(place) as sql:
            sql(f"UPDATE strictcall_responses SET stored_at = stored_at - {31 * 86_400}")
        assert_unreachable(server, new)  # before any sweep


def test_many_clients_store_at_once(place):
    with start(place) as one, start(place) as other, ThreadPoolExecutor(16) as clients:
        ids = set(clients.map(lambda server: post(server).json()["id"], [one, other] * 24))
    assert len(ids) == 48 and stored_ids(place) == ids


def test_servers_that_start_together_migrate_once(place):
    code = (
        "import sys; from strictcall.server.store.database import open_database as o; print(); input(); o(sys.argv[1])"
    )
    servers = [Popen([sys.executable, "-uc", code, place], stdin=PIPE, stdout=PIPE) for _ in range(3)]
    for server in servers:
        server.stdout.readline()
    with ThreadPoolExecutor(3) as threads:
        threads.map(lambda server: server.communicate(b"\n", 60), servers)
    assert [server.returncode for server in servers] == [0] * 3


def test_the_first_format_still_opens(place):
    """The rows were written by the first release that had a store. Never regenerate them."""
    rows = json.loads(Path(__file__).with_name("store_format_1.json").read_text())
    with connected(place) as sql:
        sql("DROP TABLE strictcall_responses")
        sql("UPDATE strictcall_version SET version_num = '1'")
        sql(rows["table"])
        sql(f"INSERT INTO strictcall_responses VALUES (:{', :'.join(rows['rows'][0])})", rows["rows"])
    with start(place) as server:
        last = rows["rows"][-1]["id"]
        assert server.sdk.responses.retrieve(last).output_text == "Rain"
        whole(server, [{"id": json.loads(rows["rows"][0]["output"])[0]["id"]}, *HELLO])
        assert "Let me see." in server.engine.prompts[-1]
        whole(server, tools=TOOLS, previous_response_id=last)
        assert CALLS in server.engine.prompts[-1] and server.engine.prompts[-1].count("Done") == 2


def test_a_newer_format_is_refused(place):
    with connected(place) as sql:
        sql("UPDATE strictcall_version SET version_num = '999'")
    with pytest.raises(CommandError, match="a newer release"):
        open_database(place)


def test_a_database_that_goes_away_is_an_error_until_it_is_back(postgres, caplog):
    with start(postgres.new_database()) as server:
        first = whole(server)
        postgres.stop()
        try:
            assert error_of(post(server, "Private words"), 503)["code"] == "store_unavailable"
            assert refusal(server, 503, previous_response_id=first.id)
            assert events(server)[-1]["type"] == "response.failed"
            assert whole(server, store=False).status == "completed"
        finally:
            postgres.start()
        assert whole(server, previous_response_id=first.id).status == "completed"
    assert "The store failed" in caplog.text and PASSWORD not in caplog.text and "Private" not in caplog.text


def test_a_connection_that_falls_silent_is_replaced(postgres, monkeypatch):
    monkeypatch.setattr(impatient, "ANSWER_SECONDS", 2)
    with start(postgres.new_database()) as server:
        first = whole(server)
        with postgres.frozen(takes_new_connections=True):
            assert server.sdk.responses.retrieve(first.id) == first


def test_a_database_that_hangs_holds_up_only_those_who_need_it(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "PATIENCE_SECONDS", 0.5)
    with start(str(file := tmp_path / "store")) as server, closing(sqlite3.connect(file)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert error_of(post(server), 503)
        assert whole(server, store=False).status == "completed"


def test_a_place_that_cannot_be_opened_stops_start_up_with_its_cause(postgres, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    url = postgres.new_database()
    for place, cause in [
        (str(tmp_path / "notes.txt"), "not a database"),
        (str(tmp_path), "unable to open"),
        (str(tmp_path / "notes.txt" / "store"), "notes.txt"),
        (url.replace(PASSWORD, f"{PASSWORD}-wrong"), "password authentication failed"),
        (url.replace(PASSWORD, f"p@{PASSWORD}"), "%40"),
        (f"postgresql://tester:{PASSWORD}", "USER:PASSWORD@HOST"),
        (url.replace("postgresql", "mysql"), "must start with postgresql://"),
    ]:
        with pytest.raises(CommandError, match=cause) as raised:
            open_database(place)
        assert PASSWORD not in str(raised.value) and "\n" not in str(raised.value)


def test_the_default_file_is_private_and_forgets_what_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    file = tmp_path / "strictcall" / "responses.sqlite"
    with start(None) as server:
        response = whole(server, "Private words")
        assert b"Private words" in file.read_bytes()
        server.sdk.responses.delete(response.id)
        assert [b"Private words" in each.read_bytes() for each in file.parent.iterdir()] == [False]
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, file)] == [0o700, 0o600]


def test_the_operator_can_turn_storing_off():
    with start("off") as server:
        response = whole(server)
        assert response.store is False
        assert_unreachable(server, response)
        assert "--store is off" in refusal(server, previous_response_id=response.id)["message"]


def test_input_items_come_in_pages(server):
    first = whole(server, [{"role": "user", "content": str(number), "id": "the same"} for number in range(23)])
    second = whole(server, previous_response_id=first.id)
    texts = [*map(str, range(23)), "Hi", "Hello"]
    page = listed(server, second.id)
    assert ([item.content[0].text for item in page.data], page.has_more) == (texts[:4:-1], True)
    assert (page.first_id, page.last_id) == (page.data[0].id, page.data[-1].id)
    pages = server.sdk.responses.input_items.list(second.id, order="asc", limit=5)
    assert [item.content[0].text for item in pages] == texts
    for query in ({"limit": 101}, {"order": "up"}, {"after": "msg_1"}):
        with pytest.raises(openai.BadRequestError) as raised:
            listed(server, second.id, **query)
        assert [raised.value.param] == list(query)


def test_what_was_cut_is_not_listed_as_whole(server):
    server.play("One two three")
    cut_text = whole(server, max_output_tokens=1).output[0]
    cut_call = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{", "status": "in_progress"}
    items = listed(server, whole(server, [*HELLO, {"id": cut_text.id}, cut_call]).id, order="asc").data
    assert [item.status for item in items] == ["completed", "incomplete", "incomplete"]


def test_a_few_ids_cannot_load_more_than_the_limit(place):
    with start(place, store_max_read_bytes=3000) as server:
        bulk = [{"type": "web_search_call", "query": "x" * 2000}, *HELLO]
        first = whole(server, bulk)
        second = whole(server, bulk, previous_response_id=first.id)
        assert "--store-max-read-bytes" in refusal(server, previous_response_id=second.id)["message"]
        references = [{"id": f"{each.output[0].id[:-2]}i1"} for each in (first, second)]
        assert whole(server, references[:1]).status == "completed"
        assert refusal(server, input=references)["code"] == "limit_exceeded"


@pytest.mark.parametrize("place", ["false", "None", ":memory:", "postgresql:/db", "host=db password=s3cret"])
def test_a_store_that_was_not_meant_as_a_file_is_refused(place):
    with pytest.raises(CommandError, match="URL or off") as raised:
        read_settings(["a-model", "--store", place])
    assert "s3cret" not in str(raised.value)
    assert read_settings(["a-model", "--store", f"./{place}"]).store
