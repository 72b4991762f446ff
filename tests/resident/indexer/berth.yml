name: indexer
version: 1.0.0
capabilities:
  - app:invoke:notes
exports:
  - name: seen
    output: { answers: array }
