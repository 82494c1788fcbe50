"""The key, and the checks that keep web pages away from a server that has none."""

import openai
import pytest
from scripted import scripted_model
from serving import error_of, serving, wait_until

KEY = "sk-right"
PAGE = "http://localhost:3000"


@pytest.fixture(scope="module")
def keyed():
    with serving(scripted_model("Hi"), api_key=KEY, cors_origins=PAGE) as running:
        yield running


def preflight(server, origin):
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "authorization, x-stainless-os"}
    return server.http.options("/v1/chat/completions", headers={"origin": origin} | asks)


def test_the_right_key_passes(keyed):
    assert keyed.sdk.with_options(api_key=KEY).models.list().data
    assert keyed.http.get("/v1/models", headers={"authorization": f"bearer {KEY}", "host": "llm.test"}).is_success


@pytest.mark.parametrize(
    "header", [b"", b"Bearer", b"Bearer sk-righ", b"Bearer sk-right2", b"Basic sk-right", b"B \xe9"]
)
@pytest.mark.parametrize("path", ["/v1/models", "/v1/chat/completions", "/health/", "/nowhere"])
def test_any_other_is_refused_on_every_route(keyed, header, path):
    response = keyed.http.get(path, headers={"authorization": header})
    assert error_of(response, 401)["code"] == "invalid_api_key"
    assert "sk-" not in response.text and response.headers["www-authenticate"] == "Bearer"


def test_the_sdk_knows_a_wrong_key(keyed):
    with pytest.raises(openai.AuthenticationError):
        keyed.whole()


def test_health_needs_no_key(keyed):
    assert keyed.http.get("/health").is_success


def test_a_key_in_the_url_is_not_logged(keyed, caplog):
    keyed.http.get(f"/v1/models/m?key={KEY}")
    wait_until(lambda: 'default "GET /v1/models/m" 200' in caplog.text)
    assert KEY not in caplog.text


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000", "192.0.2.7"])
def test_a_keyless_server_answers_to_localhost_and_addresses(server, host):
    assert server.http.get("/v1/models", headers={"host": host}).is_success


@pytest.mark.parametrize("host", ["rebound.test:8000", "localhost.rebound.test", "127.0.0.1.rebound.test", "[", ""])
def test_a_keyless_server_refuses_other_names(server, host):
    assert error_of(server.http.get("/v1/models", headers={"host": host}), 403)["code"] == "host_not_allowed"


@pytest.mark.parametrize("origin", ["https://page.test", PAGE, "null"])
def test_a_keyless_server_refuses_web_pages(server, origin):
    jobs = len(server.engine.jobs)
    headers = {"origin": origin, "content-type": "text/plain"}  # a page sends this with no preflight
    posted = server.http.post("/v1/chat/completions", headers=headers, json={"messages": []})
    for response in (posted, preflight(server, origin)):
        assert error_of(response, 403)["code"] == "origin_not_allowed"
        assert "access-control-allow-origin" not in response.headers
    assert len(server.engine.jobs) == jobs


def test_names_and_origins_can_be_allowed():
    with serving(scripted_model("Hi"), allowed_hosts="a.test,LLM.test", cors_origins=PAGE) as server:
        assert server.http.get("/v1/models", headers={"host": "llm.test:8000"}).is_success
        for response in (preflight(server, PAGE), server.http.get("/v1/models", headers={"origin": PAGE})):
            assert response.is_success and response.headers["access-control-allow-origin"] == PAGE
        assert error_of(server.http.get("/v1/models", headers={"origin": "https://page.test"}), 403)


def test_an_allowed_page_needs_no_key_for_its_preflight_and_can_read_a_401(keyed):
    assert preflight(keyed, PAGE).is_success
    response = keyed.http.get("/v1/models", headers={"origin": PAGE})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (401, PAGE)
