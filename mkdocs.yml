site_name: spark-tensor
site_dir: target/site
strict: true
# The built site also opens straight from the disk.
use_directory_urls: false

theme:
  name: readthedocs
  navigation_depth: 2

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            unwrap_annotated: true
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

nav:
  - index.md
  - install.md
  - Tutorial: tutorial.md
  - Guides: [prepare.md, train.md, resume.md, predict.md, serve.md, mlflow.md, deploy.md]
  - Preparing in depth: [batch-udfs.md, files.md, images.md, sound.md, text.md, packing.md, embeddings.md, snapshots.md]
  - Training in depth: [tables.md, storage.md, catalogs.md, views.md, batches.md, budgets.md, mixing.md, trainers.md, workers.md]
  - Help: [glossary.md, migrating.md, troubleshooting.md, performance.md]
  - Reference:
      - reference/python.md
      - reference/python-loading.md
      - reference/python-ml.md
      - reference/python-images.md
      - reference/python-audio.md
      - reference/python-functions.md
      - reference/java.md
      - reference/sql.md
      - reference/server.md
      - reference/settings.md
      - reference/formats.md
  - architecture.md
