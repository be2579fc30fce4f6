site_name: svmqp
site_description: Support vector machines as convex programs, solved fast and proved
use_directory_urls: false

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Train on a table: command-line.md
      - Use it in scikit-learn: estimators.md
      - Come from SVC: migration.md
      - Build a model: modelling.md
      - Use a kernel: kernels.md
      - Solve a QP: qp.md
      - Solve a cvxpy model: cvxpy.md
      - Compare solvers: comparing.md
      - Draw it: pictures.md
      - Go beyond memory: dask.md
  - Explanation:
      - The maths: maths.md
      - Error bars and accuracy: error-bars.md
      - Backends: backends.md
      - Performance: performance.md
      - Reliability: reliability.md
      - Architecture: architecture.md
  - Reference:
      - API: api.md
      - File formats: file-formats.md
      - Model files: model-files.md
      - Limits: limits.md
      - Changelog: changelog.md
      - Contributing: contributing.md

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
