// Finding the worst, the state of things, and records. The parts share one gateway and one browser.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { context, facts, page, play } from "./harness.mjs";

const { url, link, log, shared, paths, foreign } = facts;
const main = page.locator("main");
await play({ everything });

async function everything() {
  await page.goto(link);
  await page.getByRole("button", { name: "Continue as olga" }).click();
  await page.waitForURL("/");
  await worstFirst();
  await onlyWhatIsSo();
  await searches();
  await verify();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.waitForURL("/sign-in");
  await oneTenant();
}

async function worstFirst() {
  const items = () => page.locator("article h2").allTextContents();
  await page.goto("/drift");
  assert.equal((await items())[0], "bank/zero");
  assert.ok(await page.locator("ins", { hasText: "Do not tell the user" }).isVisible());
  const badges = () => page.locator("article .head > .tag:first-child").allTextContents();
  assert.ok((await badges()).slice(1).every((badge) => ["major", "removed"].includes(badge)));

  await follow(page.getByRole("link", { name: "25 compatible" }));
  // Once in the flagged change, and once for all the others.
  assert.equal(await page.locator("ins", { hasText: shared }).count(), 2);
  const folded = page.locator("article", { hasText: "bank/ledger_00" }).last();
  await folded.locator("summary").click();
  await folded.getByRole("link", { name: "S1" }).click();
  assert.ok((await page.locator(":target").innerText()).includes(shared));

  await follow(page.getByRole("link", { name: "1 flagged" }));
  assert.deepEqual(await items(), ["bank/zero"]);
  await follow(page.getByRole("link", { name: /\d+ breaking/ }));
  assert.deepEqual(new Set(await badges()), new Set(["major", "removed"]));
}

async function onlyWhatIsSo() {
  assert.match(await main.innerText(), /bank, for private, is down/);
  assert.doesNotMatch(
    await page.locator("article", { hasText: "pinwall retire" }).first().textContent(),
    /--break/,
  );
  await page.goto("/drift?upstream=nowhere");
  assert.doesNotMatch(await main.innerText(), /matches its pin/);

  await page.goto("/catalog/view?caller=alice");
  assert.match(await page.locator(".tiles").innerText(), /\b2\s+tools served.*27\s+listed, but not served/s);
  await page.goto("/catalog/matrix?caller=alice");
  const marks = (item) => page.getByRole("row", { name: item }).getByRole("cell").innerText();
  assert.deepEqual([await marks("bank/withdraw"), await marks("bank/close")], ["withheld", "suspended"]);
}

async function searches() {
  await page.goto("/catalog");
  await search({ "Name, text or owner": " BANK_zero " });
  assert.deepEqual(await page.locator("tbody a.code").allTextContents(), ["bank/zero"]);

  await page.goto("/audit?event=refusal");
  await search({ Item: " Bank_Zero ", Caller: "ALICE " });
  const row = page.locator("summary").first();
  assert.ok(await row.getByText("has changed upstream").isVisible(), "the reason is in the row");
  const time = await row.locator("span").first().textContent();
  for (const bound of [time, time.slice(0, 10)]) {
    await search({ Since: bound, Until: bound });
    assert.equal(await row.locator("span").first().textContent(), time);
  }

  await page.goto("/audit");
  await search({ Item: "bank_transfer" });
  const shown = await page.locator("dt:text-is('seq') + dd").allTextContents();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "JSON lines" }).click(),
  ]);
  const lines = (await readFile(await download.path(), "utf8")).trim().split("\n").map(JSON.parse);
  assert.ok(lines.some(({ event }) => event === "list"));
  assert.deepEqual(lines.map(({ seq }) => String(seq)).sort(), shown.sort());
}

async function verify() {
  const verdict = page.getByRole("status").filter({ hasText: "Checkpoints vouch" });
  await page.goto("/audit/chains");
  assert.match(await verdict.innerText(), /^No sign of tampering/);
  const text = await readFile(log, "utf8");
  await writeFile(log, text.replace('"alice"', '"carol"'), { flag: "r+" });
  await follow(page.getByRole("button", { name: "Verify" }));
  assert.match(await verdict.innerText(), /^Not intact/);
}

async function oneTenant() {
  await context.addCookies([{ name: "user", value: "rita", url }]);
  await page.getByRole("link", { name: "Sign in with corp" }).click();
  await page.waitForURL("/");
  assert.match(await page.locator(".tiles").innerText(), /\b0\s+Upstreams down/);
  assert.equal(await page.getByRole("link", { name: "Drift" }).count(), 0);
  for (const path of paths) {
    const response = await (path.includes("/export") ? page.request.get(path) : page.goto(path));
    assert.equal(response.status(), 200, path);
    const text = await response.text();
    assert.deepEqual(
      foreign.filter((word) => text.includes(word)),
      [],
      path,
    );
  }
  await page.goto("/audit");
  await search({ Tenant: "PRIVATE" });
  assert.match(await main.innerText(), /No record matches/);
}

async function search(fields) {
  for (const [label, text] of Object.entries(fields)) {
    await page.getByRole("search").getByLabel(label).fill(text);
  }
  await follow(page.getByRole("button", { name: "Search" }));
}

async function follow(control) {
  await Promise.all([page.waitForEvent("load"), control.click()]);
}
