site_name: taskwise
strict: true
theme:
  name: material
  font: false
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Choosing a model: index.md
  - Guides:
      - groups.md
      - effects.md
      - outcomes.md
      - groupings.md
      - repeated.md
      - diagnostics.md
      - quantiles.md
      - costs.md
      - forecasts.md
      - drift.md
      - in-use.md
      - general-form.md
      - miller-zhang.md
      - plots.md
      - coming-from-r.md
  - Reference:
      - notation.md
      - formulas.md
      - api.md
      - command-line.md
      - files.md
      - model-files.md
      - limits.md
      - scale.md
      - benchmarks.md
      - upgrading.md
  - Method:
      - method-grouped.md
      - method-path.md
      - method-first-stage.md
      - method-forecasts.md
      - method-drift.md
      - method-in-use.md
      - method-miller-zhang.md
  - The papers, reproduced:
      - miller-zhang-results.md
      - takeuchi.md
  - code-map.md
