"""The soak's drills, each on a real server process. Most take many starts, or long waits, and so are marked long."""

import sys

import pytest
from postgres import needing_postgres

from strictcall.benchmarks.soak import process
from strictcall.benchmarks.soak.command import DRILLS
from strictcall.benchmarks.soak.drills import files, store, tools

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the drills need Linux")

QUICK = [files.disk_fills_up]
# For each drill, a line that takes away what it is there to see, and what the drill then says.
SABOTAGE = {
    store.kill_on_sqlite: (
        "import strictcall.server.store.store as m; m.Store.save = lambda *a, save=m.Store.save: "
        "save(*a) if a[2].id[-1] != '0' else m.asyncio.sleep(0)",
        "do not open",
    ),
    store.database_goes_away: ("import strictcall.server.store.impatient as m; m.ANSWER_SECONDS = 600", "the exit"),
    files.disk_fills_up: ("import strictcall.server.records.audit as m; m.AuditLog.write = lambda *_: None", "503"),
    files.disk_is_full_at_the_start: (
        "import strictcall.grammars.kernel_cache as m; del m._Cache.save_overload",
        "did not start",
    ),
    files.caches_are_damaged: (
        "import strictcall.grammars.vocabulary as m; "
        "m._save = lambda path, it, save=m._save: path.exists() or save(path, it)",
        "not rebuilt",
    ),
    tools.mcp_servers_hang: (
        "import strictcall.server.mcp.connection as m; m.Connection.close = lambda *_: None",
        "left running",
    ),
}


@pytest.mark.parametrize(
    "drill", [pytest.param(drill, marks=() if drill in QUICK else pytest.mark.long) for drill in DRILLS.values()]
)
def test_the_server_carries_on(drill, tiny_folder, tmp_path):
    with needing_postgres():
        assert drill(tiny_folder, tmp_path)


def test_one_kill_during_a_write_loses_nothing(tiny_folder, tmp_path):
    assert store.kill_on_sqlite(tiny_folder, tmp_path, kills=1)


@pytest.mark.long
@pytest.mark.parametrize("drill", SABOTAGE)
def test_each_drill_can_fail(drill, tiny_folder, tmp_path, monkeypatch):
    line, complaint = SABOTAGE[drill]
    monkeypatch.setattr(process, "ENTRY", f"{line}; {process.ENTRY}")
    with needing_postgres(), pytest.raises(process.Missed, match=complaint):
        drill(tiny_folder, tmp_path)
