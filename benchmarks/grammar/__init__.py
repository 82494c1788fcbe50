"""`strictcall bench grammar`: cases, engines behind one interface, the timed replay, and its figures."""
