site_name: riskmdp
site_description: Risk-averse planning and learning in finite Markov decision processes, with proven bounds
use_directory_urls: false  # so that the built site opens from a folder

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Start: index.md
  - Tutorials:
      - Operations: tutorials/operations.md
      - Cognitive science: tutorials/cognitive-science.md
      - Safe reinforcement learning: tutorials/safe-rl.md
  - Guides:
      - Choosing an objective: objectives.md
      - Conventions and file formats: formats.md
      - Grid worlds: worlds.md
      - Gymnasium: gymnasium.md
      - Constraints: constraints.md
      - Risk levels: risk-levels.md
      - Replay: replay.md
      - Learning: learning.md
      - Fitting: fitting.md
      - Deployment: deployment.md
  - Reference:
      - API: api.md
      - Methods: methods.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
