// Headless Chromium runs exported kernels on SwiftShader, and must give the CPU executor's bytes.

import assert from "node:assert/strict";
import { test } from "node:test";

import { browser } from "./browser.mjs";
import { cases } from "./cases.mjs";

const page = await browser.newPage();
await page.goto(new URL("blank.html", import.meta.url).href);

/**
 * Runs in the page. Text crosses to and from it much faster than arrays do.
 * @param {string} json
 * @returns {Promise<string>}
 */
async function runInPage(json) {
  const { open, run } = await import("./host.mjs");
  const { description, inputs } = JSON.parse(json);
  const device = await open(navigator.gpu, description);
  const { bytes, badIndices } = await run(device, description, inputs, "out");
  device.destroy();
  return JSON.stringify({ bytes: [...bytes], badIndices });
}

for (const { name, description, trial } of cases) {
  if (!trial) continue;
  test(`${name} (${description.profile})`, async () => {
    const answer = await page.evaluate(runInPage, JSON.stringify({ description, inputs: trial.inputs }));
    /** @type {{ bytes: number[], badIndices: number[] }} */
    const { bytes, badIndices } = JSON.parse(answer);
    assert.deepEqual(badIndices, trial.out ? [] : [trial.badIndex]);
    const wrong = trial.out?.findIndex((byte, at) => byte !== bytes[at]) ?? -1;
    assert.equal(wrong, -1, `byte ${wrong} is ${bytes[wrong]}, not ${trial.out?.[wrong]}`);
  });
}
