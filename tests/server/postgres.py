import os
from contextlib import contextmanager

import pytest

from strictcall.benchmarks.soak.drills.postgres import NoPostgres


@contextmanager
def needing_postgres():
    try:
        yield
    except NoPostgres as error:
        (pytest.fail if os.environ.get("TEST_POSTGRES") == "required" else pytest.skip)(str(error))
