// What people do in the console, in headless Chromium: node scenarios.mjs SCENARIO FACTS_AS_JSON
//
// CHROMIUM names the browser's program. With SCREENSHOTS set to a folder, `review` saves every page there.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

const [scenario, facts] = process.argv.slice(2);
const { url, link, markup, pages } = JSON.parse(facts);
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

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const context = await browser.newContext({ baseURL: url });
const page = await context.newPage();
// The policy reports here whatever it had to block.
const complaints = [];
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
page.on("pageerror", (error) => complaints.push(error.message));
try {
  await { approve, consent, review }[scenario]();
  assert.deepEqual(complaints, []);
} finally {
  await browser.close();
}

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

/** The broker's page, for a client that registers itself and listens on loopback. */
async function consent() {
  const client = createServer((request, response) => {
    response.setHeader("content-type", "text/html");
    response.end(request.url === "/frame" ? `<iframe src="${start}"></iframe>` : "Back at the client");
  });
  await once(client.listen(0, "127.0.0.1").unref(), "listening");
  const home = `127.0.0.1:${client.address().port}`;
  const name = "<img src=x> Editor";
  const metadata = { client_name: name, redirect_uris: ["http://127.0.0.1/back"] };
  const { client_id } = await (await page.request.post("/oauth/register", { data: metadata })).json();
  const code_verifier = "verifier".repeat(6);
  const start = `${url}/oauth/authorize?${new URLSearchParams({
    client_id,
    response_type: "code",
    redirect_uri: `http://${home}/back`,
    code_challenge: createHash("sha256").update(code_verifier).digest("base64url"),
    code_challenge_method: "S256",
  })}`;
  const answerTo = async (button) => {
    await page.goto(start);
    assert.equal(await page.locator("dd b").first().textContent(), name);
    assert.equal(await page.locator("dd b").last().textContent(), home);
    await press(page.getByRole("button", { name: button }));
    await page.waitForURL(`http://${home}/back?*`);
    return new URL(page.url()).searchParams;
  };
  await context.addCookies([{ name: "user", value: "dana", url }]);

  await page.setViewportSize({ width: 360, height: 800 });
  await page.goto(start);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/consent.png` });
  assert.equal((await answerTo("Deny")).get("error"), "access_denied");
  const code = (await answerTo("Allow and sign in")).get("code");
  const form = { grant_type: "authorization_code", client_id, code, code_verifier };
  assert.equal((await page.request.post("/oauth/token", { form })).status(), 200);

  const framing = await context.newPage();
  await framing.goto(`http://${home}/frame`);
  assert.equal(await framing.frameLocator("iframe").getByRole("button", { name: "Deny" }).count(), 0);
}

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

async function assertInert() {
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.match(await page.title(), /pinwall$/);
}

async function press(control) {
  await tabTo(control);
  await page.keyboard.press("Enter");
}

async function tabTo(control) {
  for (let presses = 0; !(await control.evaluate((it) => it === document.activeElement)); presses++) {
    assert.ok(presses < 40, `the keyboard reaches ${control}`);
    await page.keyboard.press("Tab");
  }
}
