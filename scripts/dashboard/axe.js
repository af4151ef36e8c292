// axe-core's rules of accessibility, among them a contrast of 4.5:1.

import assert from "node:assert/strict";
import axe from "axe-core";

/**
 * Checks the page as it is, light and wide, and then dark and as narrow as a small phone.
 * @param {import("./scene.js").Scene} scene
 */
export async function assertAccessible({ page }) {
  const wide = /** @type {{ width: number, height: number }} */ (page.viewportSize());
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of /** @type {const} */ ([["light", wide.width], ["dark", 320]])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ ...wide, width });
    /** @type {axe.AxeResults} */
    const { violations, incomplete } = await page.evaluate(`axe.run({ preload: false, resultTypes: ["violations", "incomplete"] })`);
    // A contrast that axe cannot work out would otherwise pass.
    const faults = [...violations, ...incomplete.filter(({ id }) => id === "color-contrast")];
    const nodes = faults.flatMap(({ nodes }) => nodes);
    assert.deepEqual(nodes.map(({ target, failureSummary }) => `${colorScheme}: ${target}: ${failureSummary}`), []);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, "the page scrolls sideways");
  }
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize(wide);
}
