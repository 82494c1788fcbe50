"""A key's policy, its audit lines and the metrics, with the grammar in vLLM's process."""

from operator_tools import audit_lines, key, scrape
from serving import calls_of, closed, serving, tool, wait_until

PAY = tool("pay", closed(to={"type": "string"}, euros={"type": "integer"}), description="Pay a person.")
POLICY = {
    "arguments": {"pay": {"description": "Euros only.", "properties": {"euros": {"type": "integer", "maximum": 4}}}},
    "one_at_a_time": ["pay"],
}


def test_a_policy_holds_and_its_call_is_recorded(granite, tmp_path):
    keys, log = {"ann": key("any", policy="p", sees_other_keys=True)}, tmp_path / "audit.jsonl"
    with serving(granite, keys=keys, policies={"p": POLICY}, audit_log=log) as server:
        server.http.headers["x-api-key"] = "any"
        question = [{"role": "user", "content": "Pay Ann 5 euros and Bob 7 euros."}]
        reply = server.whole(question, tools=[PAY], tool_choice="required", temperature=0, max_tokens=100)
        wait_until(lambda: scrape(server)["queue_taken"] == 0)
        metrics = scrape(server)

    [(_, payment)], [line] = calls_of(reply.choices[0]), audit_lines(log)
    assert payment["euros"] <= 4
    assert (line["call_id"], line["verdict"]) == (reply.choices[0].message.tool_calls[0].id, "allowed")
    assert line["rules"] == ["arguments", "one_at_a_time"]
    assert metrics["key_tokens_total{ann,prompt}"] == reply.usage.prompt_tokens
    assert 0 < metrics["passes_total"] <= metrics["tokens_total{output}"]
    assert metrics["replies_waiting"] == metrics["replies_running"] == metrics["failed_checks_total"] == 0
