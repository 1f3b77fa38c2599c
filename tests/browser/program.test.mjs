// The crate itself, as the wasm program in `program` and as the example page, in headless Chromium.

import assert from "node:assert/strict";
import { test } from "node:test";

import { browser } from "./browser.mjs";

/**
 * @typedef {typeof import("./built/cosize_browser_tests.js")} Program
 * @typedef {typeof import("./faults.mjs")} Faults
 */

/** A call that hangs fails after this many milliseconds. */
const timeout = 120_000;

/**
 * Runs `work` in a new page. A panic there is an error here.
 * @template T
 * @param {(given: { program: Program, faults: Faults, input: any }) => Promise<T> | T} work
 * @param {unknown} [input]
 * @returns {Promise<T>}
 */
async function inPage(work, input = null) {
  const page = await browser.newPage();
  try {
    /** @type {Promise<never>} */
    const panic = new Promise((_, reject) => {
      page.on("console", (message) => message.type() === "error" && reject(new Error(message.text())));
      page.on("pageerror", reject);
    });
    await page.goto(new URL("blank.html", import.meta.url).href);
    const given = await page.evaluateHandle(async (json) => {
      const program = await import("./built/cosize_browser_tests.js");
      await program.default();
      return { program, faults: await import("./faults.mjs"), input: JSON.parse(json) };
    }, JSON.stringify(input));
    return await Promise.race([given.evaluate(work), panic]);
  } finally {
    await page.close();
  }
}

/**
 * Scattered whole numbers.
 * @param {number} length
 * @param {number} end
 */
const numbers = (length, end) => Array.from({ length }, (_, at) => (Math.imul(at + end, 0x9e3779b1) >>> 7) % end);

/**
 * @param {string[]} said
 * @param {(RegExp | string)[]} wanted
 */
function assertSaid(said, wanted) {
  const agreed = wanted.map((one, at) => (one instanceof RegExp && one.test(said[at]) ? said[at] : one));
  assert.deepEqual(said, agreed);
}

test("kernels, ops and a sort", { timeout }, async () => {
  const [nodes, width, edges, bins] = [500, 3, 4001, 37];
  const [h, from, to] = [numbers(nodes * width, 64), numbers(edges, nodes), numbers(edges, nodes - 1)];
  const [x, keys, few] = [numbers(50_021, 1000), numbers(50_021, bins), numbers(300, 20)];
  const got = await inPage(
    async ({ program, input: { h, width, from, to, x, keys, bins, few } }) => {
      const device = await program.Device.open(false);
      const centred = Float32Array.from(x, (/** @type {number} */ value) => value - 500);
      return {
        name: device.name(),
        propagated: await device.propagate(h, width, from, to),
        steps: await device.collatz(Uint32Array.of(1, 6, 27, 97)),
        sum: await device.sum(Uint32Array.from(x, (/** @type {number} */ value) => value * 1e6)),
        scan: await device.scan(x),
        softmax: await device.softmax(few),
        order: await device.argsort(centred),
        gathered: await device.gather(Uint8Array.of(10, 20, 30), Int32Array.of(2, -3, 1, 1, 0)),
        sums: await device.recorded_sums(x, keys, bins),
        kept: await device.kept_buffer(few),
      };
    },
    { h, width, from, to, x, keys, bins, few },
  );
  assert.match(got.name, /BrowserWebGpu/);

  const propagated = new Float32Array(nodes * width);
  for (let at = 0; at < edges * width; at++) {
    const [edge, feature] = [Math.floor(at / width), at % width];
    propagated[to[edge] * width + feature] += 0.5 * h[from[edge] * width + feature];
  }
  assert.deepEqual(got.propagated, propagated);
  assert.deepEqual([...got.steps], [0, 8, 111, 118]);

  let total = 0;
  const scan = Uint32Array.from(x, (value) => (total += value));
  assert.deepEqual(got.scan, scan);
  assert.equal(got.sum, BigInt(total * 1e6));

  const scale = few.reduce((sum, value) => sum + Math.exp(value), 0);
  few.forEach((value, at) => assert.ok(Math.abs((got.softmax[at] * scale) / Math.exp(value) - 1) < 1e-5, `at ${at}`));
  assert.deepEqual(got.order, Uint32Array.from([...x.keys()].sort((a, b) => x[a] - x[b])));
  assert.deepEqual([...got.gathered], [30, 10, 20, 20, 10]);

  const sums = new Uint32Array(bins);
  keys.forEach((key, at) => (sums[key] += x[at]));
  assert.deepEqual(got.sums, sums);
  assert.deepEqual([...got.kept], few);
});

test("an index out of range is an error", { timeout }, async () => {
  const gather = inPage(async ({ program }) => {
    const device = await program.Device.open(true);
    return device.gather(Uint8Array.of(10, 20, 30), Int32Array.of(2, 7));
  });
  await assert.rejects(gather, /index 7 is out of range for extent 3/);
});

test("launches are timed", { timeout }, async () => {
  assertSaid(await inPage(async ({ program }) => (await program.Device.open(false)).time()), [/^increment/]);
});

test("a loop that never yields frees what it drops", { timeout }, async () => {
  const { count, bytes } = await inPage(async ({ program, faults }) => {
    const bytes = faults.countMemory();
    return { count: await (await program.Device.open(false)).count(300, 1 << 14), bytes };
  });
  assert.equal(count, 300);
  assert.equal(bytes.now, 0);
  assert.ok(bytes.most > 0 && bytes.most < 3 << 20, `${bytes.most} bytes at once`);
});

test("a blocking call names its async form", { timeout }, async () => {
  const forms = "Gpu::new Gpu::with_options to_vec item check wait wait time time to_vec".split(" ");
  const wanted = forms.map((form) => new RegExp(`a browser does not allow; await \`${form}_async\``));
  assertSaid(await inPage(({ program }) => program.blocking_calls()), wanted);
});

test("without WebGPU, opening fails and the CPU executor works", { timeout }, async () => {
  const said = await inPage(async ({ program, faults }) => {
    faults.noWebGpu();
    return [await program.Device.open(false).then(String, String), String(program.on_the_cpu())];
  });
  assertSaid(said, [/offers no WebGPU/, "7,7"]);
});

const COMPILING = /^wgpu failed while compiling fragile.*\n*.*error/is;
const ALLOCATING = /^(wgpu failed|out of memory) while allocating/;
const UPLOADING = /^wgpu failed while uploading a tensor/;
const STOPPED = /stopped them before their end/;
const [LAUNCHED, WORKS, EARLY] = ['"launched"', "[0, 1, 2]", /has not been submitted/];

/** @type {[(keyof Faults)[], keyof Program, unknown, (RegExp | string)[]][]} */
const FAILURES = [
  [[], "fill_and_copy", true, ["[7, 7]", "()", LAUNCHED, "()", WORKS]],
  [["compile"], "fill_and_copy", false, [COMPILING, COMPILING, COMPILING, "()", WORKS]],
  [["compile", "slowMapping"], "fill_and_copy", false, [COMPILING, COMPILING, COMPILING, "()", WORKS]],
  [["compile"], "launch_and_wait", null, [COMPILING, "()"]],
  [[], "record_and_read", null, [EARLY, "[7, 7]", "()"]],
  [["compile"], "record_and_read", null, [EARLY, COMPILING, COMPILING]],
  [["tensor"], "fill_and_copy", false, [ALLOCATING, ALLOCATING, ALLOCATING, "()", WORKS]],
  [["uniforms"], "fill_and_copy", false, [ALLOCATING, ALLOCATING, LAUNCHED, "()", WORKS]],
  [["scratch"], "scan_twice", 300_000, [ALLOCATING, "300000"]],
  [["tensor"], "upload_and_read", null, [ALLOCATING, ALLOCATING]],
  [["readBack"], "upload_and_read", null, ["()", ALLOCATING]],
  [["upload"], "upload_and_read", null, [UPLOADING, UPLOADING]],
  [["watchdog"], "fill_and_copy", true, [STOPPED, STOPPED, LAUNCHED, "()", WORKS]],
  [[], "lose_the_device", null, ["the device was lost", WORKS]],
];

for (const [names, call, argument, wanted] of FAILURES) {
  test(`${call}, with ${names.join(" and ") || "no"} fault`, { timeout }, async () => {
    const said = await inPage(
      ({ program, faults, input: { names, call, argument } }) => {
        for (const name of names) Reflect.get(faults, name)();
        return Reflect.get(program, call)(argument);
      },
      { names, call, argument },
    );
    assertSaid(said, wanted);
  });
}

test("the example page counts letters", { timeout }, async () => {
  const page = await browser.newPage();
  await page.goto(new URL("../../examples/browser/index.html", import.meta.url).href);
  const output = page.locator("output");
  await output.filter({ hasNotText: "Opening" }).waitFor();
  assert.match(await output.innerText(), /^a: 1, b: 1, c: 1, d: 1, e: 3, /);
  await page.locator("input").fill("Banana");
  await output.filter({ hasNotText: "z: 1" }).waitFor();
  assert.equal(await output.innerText(), "a: 3, b: 1, n: 2");
});
