site_name: gpframe
theme: readthedocs
use_directory_urls: false  # so that site/index.html can be opened from the disk
exclude_docs: |
  /*.py
  __pycache__/
extra_css: [style.css]
hooks: [docs/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            extensions: [docs/doctests.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Start:
      - tutorial.md
      - coming-from.md
  - Tasks:
      - curve.md
      - table.md
      - groups.md
      - map.md
      - series.md
      - simulator.md
      - mixtures.md
  - Models:
      - choosing.md
      - outcomes.md
      - additive.md
      - data.md
      - mcmc.md
      - large-data.md
      - gpu.md
      - grid.md
  - Results:
      - questions.md
      - gallery.md
      - studies.md
      - saving.md
  - Programs:
      - sklearn.md
      - extending.md
      - reference.md
  - How it works:
      - architecture.md
      - averaging.md
      - search.md
      - defaults.md
      - speed.md
