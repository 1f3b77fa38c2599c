// Headless Chromium with WebGPU on SwiftShader, for the test file that imports this.

import { after } from "node:test";
import { chromium } from "playwright-core";

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--allow-file-access-from-files",
    // The test needs no network.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
  ],
});
after(() => browser.close());
