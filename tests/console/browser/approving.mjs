// Deciding on a request.

import assert from "node:assert/strict";
import { assertInert, context, facts, page, play, press, tabTo } from "./harness.mjs";

const { url, markup } = facts;
await play({ approve });

/** By keyboard alone, from an address such as a webhook message gives. */
async function approve() {
  await context.addCookies([{ name: "user", value: "dana", url }]);
  await page.goto("/approvals");
  await press(page.getByRole("link", { name: "Sign in with corp" }));
  await page.waitForURL("/approvals");
  const request = page.getByRole("link", { name: "Review" });
  for (let tries = 0; tries < 100 && !(await request.count()); tries++) {
    await page.waitForTimeout(200);
    await page.reload();
  }
  await press(request);

  assert.deepEqual(JSON.parse(await page.locator(".arguments").textContent()), { account: markup });
  assert.equal(await page.locator(".prose").textContent(), markup);
  await assertInert();
  await tabTo(page.getByLabel("Reason"));
  await page.keyboard.type("The customer asked in writing.\n");
  await press(page.getByRole("button", { name: "Grant once" }));
  await page
    .getByRole("status")
    .getByText(/granted|spent/)
    .waitFor();
}
