// What the `browser_cases` program printed, from the file that COSIZE_CASES names.

import { readFileSync } from "node:fs";

/**
 * @typedef {{ inputs: Record<string, number[]>, out?: number[], badIndex?: number }} Trial
 * @typedef {{ name: string, description: import("./host.mjs").Description, trial: Trial | null }} Case
 */

const path = process.env.COSIZE_CASES;
if (!path) throw new Error("COSIZE_CASES is not set: run scripts/test-browser");

/** @type {Case[]} */
export const cases = JSON.parse(readFileSync(path, "utf8"));
