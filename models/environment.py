"""Variables that libraries read as they are imported. The operator's own values win."""

import os

from strictcall.models.settings import ModelSettings


def set_library_defaults(settings: ModelSettings) -> None:
    # transformers would fetch compiled kernels from the hub and run them.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    if settings.engine == "vllm":
        return
    if "OMP_WAIT_POLICY" not in os.environ:
        # OpenMP's threads would spin for milliseconds: when two share a core, a pass takes 100 times as long.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # torch keeps a kernel of half a megabyte or more for each size of pass, by default 1,024 in each of two caches.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")
