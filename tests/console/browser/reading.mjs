// Reading the console. With SCREENSHOTS set to a folder, `review` saves every page there.

import assert from "node:assert/strict";
import { assertInert, facts, page, play, press } from "./harness.mjs";

const { link, markup, pages } = facts;
const PAGES = [
  "/",
  "/approvals",
  "/drift",
  "/budgets",
  "/catalog",
  "/catalog/item?id=bank/close",
  "/catalog/matrix",
  "/catalog/flows",
  "/catalog/view?caller=alice",
  "/people",
  "/people/access?caller=alice",
  "/audit",
  "/audit/chains",
];
const LOOKS = {
  light: { colorScheme: "light", width: 1280 },
  dark: { colorScheme: "dark", width: 1280 },
  phone: { colorScheme: "light", width: 360 },
};

await play({ review });

async function review() {
  await page.goto(link);
  await press(page.getByRole("button", { name: "Continue as olga" }));
  await page.waitForURL("/");
  await page.getByRole("link", { name: "1 Drifted" }).click();
  const [pinned, listed] = [0, 1].map((side) =>
    page.locator(".sides tbody", { hasText: "/description" }).locator("td").nth(side),
  );
  assert.equal(await pinned.textContent(), "Runs balance on one account.");
  assert.equal(await listed.locator("ins").textContent(), ` ${markup}`);
  const [left, right] = [await pinned.boundingBox(), await listed.boundingBox()];
  assert.ok(left.y === right.y && left.x < right.x, "the two are side by side");
  assert.match(await page.locator(".review").innerText(), /major.*witness.*--expect blake3:/s);

  const backgrounds = new Set();
  for (const [look, { colorScheme, width }] of Object.entries(LOOKS)) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    for (const [index, path] of [...PAGES, ...pages].entries()) {
      assert.equal((await page.goto(path)).status(), 200, path);
      await assertInert();
      assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, `${path} fits`);
      if (process.env.SCREENSHOTS) {
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/${index}-${look}.png`, fullPage: true });
      }
    }
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);

  await press(page.getByRole("button", { name: "Sign out" }));
  await page.waitForURL("/sign-in");
}
