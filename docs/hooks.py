"""MkDocs hooks, so that the same links work in the repository and on the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")  # a link from docs/ to another file of the repository


def on_files(files, config):
    """Add the README as the front page, and a page for each other file that is linked to."""
    readme = (ROOT / "README.md").read_text("utf-8")
    readme = re.sub(r"\]\((?!#|\w+:)", "](../", readme).replace("](../docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    linked = {
        path
        for page in files.documentation_pages()
        for path in OUTSIDE.findall(page.content_string)
    }
    for path in linked:
        if (ROOT / path).is_file():  # otherwise the link is reported as broken
            text = (
                f"# {path}\n\n````{Path(path).suffix[1:]}\n{(ROOT / path).read_text('utf-8')}````"
            )
            page = File.generated(config, f"source/{path}.md", content=text)
            page.inclusion = InclusionLevel.NOT_IN_NAV
            files.append(page)
    return files


def on_page_markdown(markdown, page, **_):
    is_listing = page.file.src_uri.startswith("source/")
    return markdown if is_listing else OUTSIDE.sub(r"](source/\1.md", markdown)
