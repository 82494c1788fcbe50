import re
from pathlib import Path

import pytest

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/library.md").read_text("utf-8"), re.S)


@pytest.mark.parametrize(("number", "printed"), [(0, ""), (1, '"city": "Paris"'), (2, "name='Ada' age=36")])
def test_each_example_runs(capsys, number, printed):
    exec(EXAMPLES[number], {})
    assert printed in capsys.readouterr().out
