// Dawn, the WebGPU of Chromium, validates every shader, pipeline and dispatch. Its null backend runs nothing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { create, globals } from "webgpu";

import { cases } from "./cases.mjs";
import { encode, open } from "./host.mjs";

Object.assign(globalThis, globals);

/** Passes that the planner adds, by their labels. */
const PASSES = [
  "totals of chunks",
  "from totals",
  "starts of chunks",
  "scans of chunks",
  "atomics",
  "private bins",
  "totals of bins",
  "count digits",
  "move by digit",
  "find the runs",
  "groups",
  "pieces of long segments",
];

/**
 * Dawn's first complaint, if it has one.
 * @param {import("./host.mjs").Description} description
 * @returns {Promise<string | undefined>}
 */
async function complaint(description) {
  const gpu = create(["backend=null"]);
  const device = await open(gpu, description);
  device.pushErrorScope("validation");
  encode(device, description);
  const error = await device.popErrorScope();
  device.destroy();
  return error?.message;
}

for (const { name, description } of cases) {
  test(`${name} (${description.profile})`, async () => assert.equal(await complaint(description), undefined));
}

test("a barrier in divergent code is refused", async () => {
  const shader = `@compute @workgroup_size(64) fn main(@builtin(local_invocation_index) thread: u32) {
    if thread == 0u { workgroupBarrier(); }
  }`;
  assert.match((await complaint({ ...cases[0].description, shaders: [shader], dispatches: [] })) ?? "", /uniform/);
});

for (const profile of ["portable", "browser-subgroups"]) {
  test(`the cases reach every kind of pass (${profile})`, (context) => {
    const descriptions = cases.map(({ description }) => description).filter((own) => own.profile === profile);
    const labels = descriptions.flatMap(({ dispatches }) => dispatches.map(({ label }) => label));
    assert.deepEqual(
      PASSES.filter((pass) => !labels.some((label) => label.endsWith(`: ${pass}`))),
      [],
    );
    const shaders = [...new Set(descriptions.flatMap(({ shaders }) => shaders))];
    assert.equal(
      shaders.some((shader) => shader.includes("subgroupShuffleXor")),
      profile !== "portable",
    );
    context.diagnostic(`${shaders.length} different shaders`);
  });
}
