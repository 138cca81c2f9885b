site_name: strop
site_description: A compiler from PyTorch, ONNX and StableHLO models to native code
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also opens from the disk

theme:
  name: readthedocs
  highlightjs: false # Pygments does that, so that a page loads nothing from elsewhere

extra_css: [site.css]

nav:
  - strop: README.md
  - Guide:
      - compiling.md
      - pytorch.md
      - onnx.md
      - stablehlo.md
      - gradients.md
      - gpus.md
      - opencl.md
      - gpu-testing.md
      - shipping.md
      - c.md
      - command-line.md
      - converters.md
      - examples/README.md
  - API reference:
      - api/strop.md
      - api/models.md
      - api/mhlo_builder.md
      - api/testing.md
      - api/ort.md
      - api/backends.md
  - Facts and figures:
      - torch-operators.md
      - onnx-operators.md
      - limits.md
      - format.md
      - benchmarks.md
      - CHANGELOG.md
  - Inside strop:
      - tutorial.md
      - architecture.md
      - CONTRIBUTING.md
      - testing.md

not_in_nav: /examples/
exclude_docs: |
  /hooks.py
  __pycache__/

validation: # a warning fails a strict build
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - docs/hooks.py

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # read the source, and import nothing
            filters: public
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_overloads: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
