name: guard
version: 1.0.0
governs: true
exports:
  - name: evaluate_action
    input: { app: string, export: string, input: object, caller: string }
    output: { allowed: boolean, reason: string }
  - name: asked
