import init, { Counter } from "./built/cosize_browser_example.js";

const input = /** @type {HTMLInputElement} */ (document.querySelector("input"));
const output = /** @type {HTMLOutputElement} */ (document.querySelector("output"));

/** @param {unknown} error */
function showError(error) {
  output.value = String(error);
}

/** @param {Counter} counter */
async function showCounts(counter) {
  const counts = await counter.count(input.value.toLowerCase());
  const letters = [..."abcdefghijklmnopqrstuvwxyz"].filter((letter) => counts[letter.charCodeAt(0)] > 0);
  output.value = letters.map((letter) => `${letter}: ${counts[letter.charCodeAt(0)]}`).join(", ");
}

try {
  await init();
  const counter = await Counter.open();
  input.addEventListener("input", () => showCounts(counter).catch(showError));
  await showCounts(counter);
} catch (error) {
  showError(error);
}
