// Signing a client in at the broker. With SCREENSHOTS set to a folder, the page is saved there.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { context, facts, page, play, press } from "./harness.mjs";

const { url } = facts;
await play({ consent });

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
