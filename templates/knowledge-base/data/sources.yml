# The files that `load-sources` loads. Each needs a `source` of its own.
documents:
  - name: knowledge-source
    filename: visiting.md
    metadata: {source: visiting}
  - name: knowledge-source
    filename: milling.md
    metadata: {source: milling}
