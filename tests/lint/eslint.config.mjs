// `make lint` copies this file next to the tools that it imports.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  { files: ["actuators/**", "cli/**", "tests/pages/**"], languageOptions: { globals: globals.browser } },
  { files: ["sdk/**", "bench/**"], languageOptions: { globals: globals.node } },
];
