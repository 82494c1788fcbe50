"""`strictcall bench`: measurements of servers and of grammar engines."""
