site_name: Counterflow
site_description: Counterfactual explanations for graph models
use_directory_urls: false
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

theme:
  name: material
  font: false # The default fonts come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.top]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [style.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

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
          paths: [.]
          options:
            heading_level: 3
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: { warnings: false }
            # These members are there for the package's own use, and may change.
            filters:
              - "!^_"
              - "!^(cost|start|check_change|example|takes|letter_search|letter_of)$"
              - "!^(origin|is_retired|promotion|peek|ledger|revising|rewriting|succeeding)$"
              - "!^(copy|copies|fingerprint|node_ids|removed)$"

nav:
  - Start here: index.md
  - Tutorials:
      - tutorials/table.md
      - tutorials/model.md
  - How-to guides:
      - how-to/train.md
      - how-to/own-model.md
      - how-to/pairs-and-graphs.md
      - how-to/explain.md
      - how-to/reports.md
      - how-to/letters.md
      - how-to/audit.md
      - how-to/update.md
      - how-to/dynamic.md
      - how-to/client.md
      - how-to/dashboard.md
      - how-to/platform.md
      - how-to/deploy.md
      - how-to/bucket.md
      - how-to/load-test.md
      - how-to/gpu.md
  - Reference:
      - reference/glossary.md
      - reference/methods.md
      - reference/files.md
      - reference/profile.md
      - reference/commands.md
      - reference/http.md
      - reference/python.md
      - reference/server.md
      - reference/store.md
  - Results:
      - results/about.md
      - results/speed.md
      - results/quality.md
      - results/own-models.md
      - results/audits.md
      - results/resilience.md
      - results/dynamic.md
      - results/thesis.md
