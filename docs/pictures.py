"""Refresh the manual's pictures, with few colours so that they stay small.

The examples leave theirs in figures/. Those of the pages below are drawn here, each by the block of
code that comes just before it.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS, FIGURES = Path(__file__).parent, Path("figures")
README = DOCS.parent / "README.md"
PAGES = ("curve", "table", "groups", "map", "gallery", "outcomes")
DRAWING = [README, *(DOCS / f"{n}.md" for n in PAGES)]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^\n]*images/(\w+\.png)\))?", re.S | re.M)

FIGURES.mkdir(exist_ok=True)
for page in DRAWING:
    blocks, names = BLOCK.findall(page.read_text("utf-8")), {}
    while blocks and not blocks[-1][1]:
        blocks.pop()
    for code, picture in blocks:
        exec(code.replace("plt.show()", ""), names)
        if picture:
            plt.savefig(FIGURES / picture)
        plt.close("all")

pages = "".join(page.read_text("utf-8") for page in (README, *DOCS.glob("*.md")))
for figure in FIGURES.glob("*.png"):
    if f"images/{figure.name}" in pages:
        # A coarser palette draws false contours on the maps, and drops their rarest colours.
        picture = Image.open(figure).convert("RGB").quantize(256, kmeans=1)
        picture.save(DOCS / "images" / figure.name, optimize=True)
