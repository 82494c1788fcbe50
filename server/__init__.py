"""The command line and the HTTP server. Start at `app.py`; each vendor's API is a package beside it."""
