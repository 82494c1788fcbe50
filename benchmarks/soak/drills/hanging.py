"""An MCP server over stdio that hangs at the method named in its argument, and ignores being asked to end."""

import json
import signal
import sys
import time

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "hanging", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "wait", "inputSchema": {"type": "object", "additionalProperties": False}}]},
}

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for message in map(json.loads, sys.stdin):
        if message["method"] == sys.argv[1]:
            time.sleep(600)
        if "id" in message:
            result = RESULTS.get(message["method"])
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
