"""Refresh the manual's pictures from figures/, with few colours so that they stay small."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).parent
README = (DOCS.parent / "README.md").read_text("utf-8")

for name, page in {
    "readme": README,
    "motorcycle": (DOCS / "outcomes.md").read_text("utf-8"),
}.items():
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    plt.savefig(f"figures/{name}.png")

pages = README + "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
for figure in Path("figures").glob("*.png"):
    if f"images/{figure.name}" in pages:
        # A coarser palette draws false contours on the maps, and drops their rarest colours.
        picture = Image.open(figure).convert("RGB").quantize(256, kmeans=1)
        picture.save(DOCS / "images" / figure.name, optimize=True)
