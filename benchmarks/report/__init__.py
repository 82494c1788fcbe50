"""One report, shown three ways: tables in the terminal, raw results as JSON, and a page of HTML."""
