"""`strictcall bench accuracy`: cases, a journal of replies, their scores, and the figures."""
