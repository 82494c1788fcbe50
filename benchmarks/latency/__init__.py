"""`strictcall bench latency`: workloads, a plan of turns, the run, and its figures."""
