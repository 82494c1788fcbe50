"""Tools that the server runs itself, on MCP servers. One loop serves every API."""
