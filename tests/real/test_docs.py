import re

import pytest
from tiny import ROOT


@pytest.mark.parametrize(
    ("page", "start"), [("README.md", ""), ("docs/pipeline.md", ""), ("docs/hub.md", "## Use one member")]
)
def test_the_manuals_python_runs(cli, tmp_path, monkeypatch, page, start):
    monkeypatch.chdir(tmp_path)
    if start:
        cli("export", "mpnet-mean-00", "-o", "encoder")
    text = (ROOT / page).read_text(encoding="utf-8")
    snippets = re.findall(r"```python\n(.*?)```", text[text.index(start) :], re.DOTALL)
    assert snippets
    exec("\n".join(snippets), {})
