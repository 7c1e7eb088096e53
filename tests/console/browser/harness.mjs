// What the scenarios share. Each other file here is run as: node FILE.mjs SCENARIO FACTS_AS_JSON
//
// CHROMIUM names the browser's program.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [scenario, given] = process.argv.slice(2);
export const facts = JSON.parse(given);
export const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
export const context = await browser.newContext({ baseURL: facts.url });
export const page = await context.newPage();

/** What the page's policy had to block, and failed loads. A scenario takes out those that it expects. */
export const complaints = [];
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
page.on("pageerror", (error) => complaints.push(error.message));

/** Plays the one of these that the command line names. */
export async function play(scenarios) {
  try {
    await scenarios[scenario]();
    assert.deepEqual(complaints, []);
  } finally {
    await browser.close();
  }
}

export async function assertInert() {
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.match(await page.title(), /pinwall$/);
}

export async function press(control) {
  await tabTo(control);
  await page.keyboard.press("Enter");
}

export async function tabTo(control) {
  for (let presses = 0; !(await control.evaluate((it) => it === document.activeElement)); presses++) {
    assert.ok(presses < 40, `the keyboard reaches ${control}`);
    await page.keyboard.press("Tab");
  }
}
