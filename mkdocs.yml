site_name: ksda
use_directory_urls: false # so that the site can be read from disk, with no server
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the network
  navigation_depth: 3
extra_css: [theme/extra.css]
hooks: [docs/theme/hooks.py]
exclude_docs: |
  /theme/hooks.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - worked-studies.md
      - python.md
      - troubleshooting.md
      - CHANGELOG.md
  - Your data:
      - tables.md
      - spectra.md
      - recordings.md
      - images.md
      - omics.md
      - blocks.md
  - Studies:
      - What a study measures: studies.md
      - design.md
      - authentication.md
      - screening.md
      - report.md
      - comparing.md
      - predicting.md
  - Reference:
      - command-line.md
      - api.md
      - data-files.md
      - formats.md
      - json.md
      - model-file.md
  - The method:
      - methods.md
      - structure.md
      - scaling.md
      - other-methods.md
      - benchmarks.md
      - paper.md
  - Contributing:
      - development.md
