name: counter
version: 1.0.0
runtime: node
exports:
  - name: heard
    output: { events: array }
  - name: read
    input: { path: string }
