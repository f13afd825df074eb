import js from "@eslint/js";
import globals from "globals";

export default [
  {
    files: ["service/dashboard/static/js/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: { ...js.configs.recommended.rules, eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": ["error", { destructuring: "all" }] },
  },
];
