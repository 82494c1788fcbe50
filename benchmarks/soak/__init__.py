"""`strictcall bench soak`: one real server under mixed load and through faults, judged from outside."""
