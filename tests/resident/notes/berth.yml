name: notes
version: 1.0.0
description: Keeps notes, and announces each on the bus.
runtime: python
capabilities:
  - filesystem:write:/workspace/notes
exports:
  - name: add
    input: { text: string }
    output: { number: number }
  - name: get
    input: { number: number }
    output: { text: string }
