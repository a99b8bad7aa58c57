"""Progress bars: shown after a second, and only on a terminal or in a notebook."""

import sys
from typing import Any


def progress_bar(description: str, unit: str, total: int | None = None) -> Any:
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    disable = False if in_notebook else None  # None: unless the stream is a terminal
    return tqdm(
        desc=description, unit=f" {unit}", total=total, delay=1, leave=False, disable=disable
    )
