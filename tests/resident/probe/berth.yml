name: probe
version: 1.0.0
exports:
  - name: run
    input: { code: string }
