site_name: fastlrann
site_dir: build/site
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [wide.css]
markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guide:
      - data.md
      - choosing.md
      - blend.md
      - models.md
      - serving.md
      - production.md
      - scaling.md
      - metrics.md
      - grid.md
      - migrating.md
  - The papers:
      - nmf.md
      - study.md
  - Look up:
      - reference.md
      - glossary.md
      - performance.md
      - formats.md
      - architecture.md
