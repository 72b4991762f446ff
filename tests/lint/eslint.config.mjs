// `make lint` copies this file next to the tools that it imports.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  { files: ["actuators/**", "cli/**", "core/**", "tests/pages/**"], languageOptions: { globals: globals.browser } },
  {
    // Page scripts share one global scope, which tsc sees whole and ESLint does not.
    files: ["actuators/src/**"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-redeclare": ["error", { builtinGlobals: false }],
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
    },
  },
  { files: ["sdk/**", "bench/**"], languageOptions: { globals: globals.node } },
];
