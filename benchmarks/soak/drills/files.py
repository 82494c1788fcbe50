"""The disk is full, or a cache on it is damaged. A limit on the size of files stands in for a full disk."""

import json
from pathlib import Path

from strictcall.benchmarks.soak.drills.asking import A_CALL, expect_a_call, expect_error, respond
from strictcall.benchmarks.soak.drills.damage import DAMAGES
from strictcall.benchmarks.soak.process import expect, serving


def disk_fills_up(model: Path, scratch: Path) -> str:
    audit = scratch / "audit.jsonl"
    with serving(model, "--audit-log", audit, STRICTCALL_STORE=scratch / "store") as server:
        first = respond(server, **A_CALL).json()["id"]
        server.limit_files(audit.stat().st_size + 20)  # so that the next line is torn
        expect_error(respond(server), 503, "store_unavailable")
        expect_error(respond(server, **A_CALL, store=False), 503, "audit_failed")
        expect(respond(server, store=False).is_success, "a request that writes nothing failed")
        expect(server.http.get(f"/v1/responses/{first}").is_success, "a stored response did not open")

        server.limit_files(None)
        expect_a_call(server, "with room again", previous_response_id=first)
    calls = [json.loads(line)["tool"] for line in audit.read_text().splitlines() if line.endswith("}")]
    expect(calls == ["wait"] * 2, f"the audit log does not hold just the two calls that were sent: {calls}")
    return "503 for what must be stored or audited, until there is room"


def disk_is_full_at_the_start(model: Path, scratch: Path) -> str:
    with serving(model, file_limit=1000, STRICTCALL_CACHE_DIR=scratch, NUMBA_CACHE_DIR=scratch) as server:
        expect_a_call(server, "with nothing cached")
        for warning in ("The vocabulary was not cached", "Kernels were not cached"):
            expect(server.has_logged(warning), f"the log does not say: {warning}")
    expect(not _contents(scratch), "a part of a file was left behind")
    return "it starts, warns, and caches nothing"


def caches_are_damaged(model: Path, scratch: Path) -> str:
    def start(when: str) -> dict[Path, bytes]:
        with serving(model, STRICTCALL_CACHE_DIR=scratch, NUMBA_CACHE_DIR=scratch) as server:
            expect_a_call(server, when)
        return _contents(scratch)

    files = start("with nothing cached")
    expect({file.suffix for file in files} == {".npz", ".kernel"}, "the vocabulary and the kernels are not both cached")
    for name, damage in DAMAGES.items():
        damaged = {file: damage(content) for file, content in files.items()}
        for file, content in damaged.items():
            file.write_bytes(content)
        files = start(f"with {name} files")
        left = [file.name for file in damaged if files[file] == damaged[file]]
        expect(not left, f"{name} files were not rebuilt: {left}")
    return f"all {len(files)} files are rebuilt when {', '.join(DAMAGES)}"


def _contents(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
