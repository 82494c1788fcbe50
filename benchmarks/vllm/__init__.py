"""A package, because vLLM's workers would import a plain main module, and its CPU build fails if that loads Numba."""
