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

nav:
  - Starting:
      - Overview: index.md
      - app.md
      - first-study.md
      - troubleshooting.md
      - CHANGELOG.md
  - Your data:
      - tables.md
      - curves-and-images.md
      - omics.md
  - A study:
      - design.md
      - report.md
      - predicting.md
  - Other questions:
      - screening.md
      - authentication.md
      - comparing.md
  - Programs:
      - command-line.md
      - json.md
      - python.md
      - api.md
      - scaling.md
      - model-file.md
  - How it works:
      - methods.md
      - studies.md
      - benchmarks.md
      - paper.md
      - development.md
