"""These run only under `make test-clients`, which installs each client and names their folder in TEST_CLIENTS."""

import os

collect_ignore_glob = [] if "TEST_CLIENTS" in os.environ else ["*"]
