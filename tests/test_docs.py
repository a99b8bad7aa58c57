"""Every Python block of the manual runs: a page's blocks in order, in one namespace."""

import re
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.filterwarnings("error::gpframe.samplers.SamplingWarning")
@pytest.mark.parametrize("name", sorted(name for name in PAGES if BLOCK.search(PAGES[name])))
def test_blocks_run(name, tmp_path, monkeypatch):
    page, text = ModuleType("manual_page"), PAGES[name]
    monkeypatch.setitem(sys.modules, page.__name__, page)  # so that its classes can be pickled
    monkeypatch.setattr(plt, "show", lambda: None)
    monkeypatch.chdir(tmp_path)
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # errors then give the page's line
        exec(compile(padding + block[1], name, "exec"), vars(page))
    plt.close("all")


@pytest.mark.parametrize("name", sorted(PAGES))
def test_nobody_is_told_to_install_by_name(name):
    """That name on PyPI belongs to another package."""
    assert not re.search(r"(install|add)\s+(-\S+\s+)*['\"]?gpframe", PAGES[name])
