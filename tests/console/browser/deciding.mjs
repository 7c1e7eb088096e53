// Forms on a slow link, requests that must read right, and two replicas.
//
// With SCREENSHOTS set to a folder, pages are saved there at desktop and phone width.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { browser, facts, play } from "./harness.mjs";

const { url, replicas, links, pages } = facts;
const proxy = replicas && (await startProxy());
await play({ resend, story, replicas: twoReplicas });

async function resend() {
  const plain = await open({ javaScriptEnabled: false });
  await plain.goto(links[0]);
  await clickTwice(plain, "Continue as olga");
  await plain.getByRole("link", { name: "Continue" }).click();
  await plain.goto(pages[0]);
  await decide(plain, "Grant once", "No script");
  await sees(plain, /Nothing was decided.*No script/s);

  const tab = await open();
  await tab.goto(links[0]);
  await sees(tab, /has been used/);
  await tab.goto(links[1]);
  await clickTwice(tab, "Continue as olga");
  await sees(tab, /The last 24 hours/);
  await tab.goto(pages[0]);
  await tab.getByLabel("Reason").fill("Sent twice");
  await clickTwice(tab, "Grant once");
  await sees(tab, /That is done.*Granted by you.*Sent twice/s);
  await look(tab, "done");

  await tab.goto(pages[1]);
  const other = await tab.context().newPage();
  await signIn(other, "dana");
  await decide(tab, "Grant once", "Meant as olga");
  await sees(tab, /Nothing was decided.*signed in as dana/s);

  await tab.goto(pages[1]);
  await other.getByRole("button", { name: "Sign out" }).click();
  await other.waitForURL("/sign-in");
  await decide(tab, "Grant once", "Typed\nonce");
  await sees(tab, /Nothing was decided.*session has ended/s);
  await look(tab, "ended");
  await tab.getByRole("link", { name: "Sign in again" }).click();
  await tab.getByRole("link", { name: "Sign in with corp" }).click();
  await tab.waitForURL(pages[1]);
  assert.equal(await tab.getByLabel("Reason").inputValue(), "Typed\nonce");
  await look(tab, "draft");
  await tab.getByRole("button", { name: "Grant once" }).click();
  await tab.getByRole("status").getByText("granted").waitFor();

  // The second click of a double click sends nothing, whatever is under the pointer by then.
  await tab.goto(pages[2]);
  await tab.getByLabel("Reason").fill("One double click");
  await tab.getByRole("button", { name: "Grant once" }).dispatchEvent("click", { detail: 2 });
  await tab.getByRole("button", { name: "Deny" }).dblclick();
  await tab.getByRole("status").getByText("denied").waitFor();
}

async function story() {
  const tab = await open();
  await signIn(tab, "rita");
  const ordered = [
    "מאת",
    "אבי",
    "route",
    "שרה",
    "111",
    "222",
    "דנה",
    "digits",
    "١٢",
    "٣٤",
    "note",
    "78",
    "9",
  ];
  for (const width of [1280, 360]) {
    await tab.setViewportSize({ width, height: 800 });
    await tab.goto("/approvals");
    await assertDrawnInOrder(tab.locator("[data-label=Arguments]").first(), ordered);
    await tab.goto(pages.pending);
    await assertDrawnInOrder(tab.locator(".arguments"), ordered);
  }
  await sees(tab, /cannot run now.*upstream is suspended.*already made the identical call/s);

  await tab.goto("/approvals");
  await sees(tab, /not used yet.*"oldest".*olga.*Suspended.*DE25.*DE01/s);
  await tab.getByRole("link", { name: "Older" }).click();
  await sees(tab, /DE00/);
  await tab.locator(`a[href="${pages.spent}"]`).click();
  await sees(tab, /History.*Asked.*Granted.*olga.*ticket 7.*Spent.*it ran/s);
  await tab.getByRole("link", { name: "it ran" }).click();
  await sees(tab, /It ran.*Granted.*olga/s);

  await tab.goto("/catalog/item?id=bank/balance");
  await tab.getByText("Suspend bank/balance").click();
  await decide(tab, "Suspend", "Wrong balances since Monday");
  await sees(tab, /upstream is suspended.*bank\/balance is suspended.*rita/s);

  const { foreign, ...own } = pages;
  const lists = { inbox: "/approvals", item: tab.url(), people: "/people", trust: "/trust" };
  for (const [name, path] of Object.entries({ ...own, ...lists, upstream: "/suspensions?item=bank/*" })) {
    await tab.goto(path);
    assert.doesNotMatch(await tab.content(), new RegExp(`wealth-bot|private|${foreign}`), path);
    await look(tab, name);
  }
  assert.equal((await tab.goto(foreign)).status(), 404);

  await tab.goto(lists.item);
  await decide(tab, "Resume", "Balances are right again");
  await sees(tab, /upstream is suspended.*Suspend bank\/balance/s);
}

async function twoReplicas() {
  const [olga, dana] = [await open(), await open()];
  const use = (tab, replica) => tab.context().setExtraHTTPHeaders({ replica: String(replica) });
  await use(dana, 1);
  await olga.goto(links[0]);
  await olga.getByRole("button", { name: "Continue as olga" }).click();
  await Promise.all([olga.waitForURL("/"), signIn(dana, "dana")]);
  await Promise.all([use(olga, 1), use(dana, 0)]);
  const both = (act) => Promise.all([act(olga, "olga"), act(dana, "dana")]);

  for (const [path, button] of [
    [pages[0], "Grant once"],
    [pages[1], "It ran"],
  ]) {
    await both((tab) => tab.goto(path));
    proxy.gather(2);
    const told = await both(async (tab, name) => {
      await decide(tab, button, `says ${name}`);
      return sees(tab, /History|Nothing was changed/);
    });
    const [winner, loser] = told[0].includes("History") ? ["olga", 1] : ["dana", 0];
    assert.match(told[loser], new RegExp(`Nothing was changed.*by ${winner}.*says ${winner}`, "s"));
    assert.match(told[1 - loser], new RegExp(`History.*says ${winner}`, "s"));
  }

  await both((tab) => tab.goto("/suspensions?item=bank/balance"));
  proxy.gather(2);
  await both(async (tab, name) => {
    await decide(tab, "Suspend", `says ${name}`);
    await sees(tab, /is suspended/);
  });
  await both(async (tab) => {
    await tab.goto("/approvals");
    await sees(tab, /Since(?=.*says olga)(?=.*says dana).*Closed/s);
  });
  await olga.goto("/people/access?caller=bob");
  await decide(olga, "Suspend", "A key has leaked");
  await sees(olga, /Suspended by olga/);
  await look(olga, "caller");
}

/** Passes each request to the replica that its header names. */
async function startProxy() {
  let [gathered, wanted, held] = [[], 0, null];
  const server = createServer((incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    const options = { host: "127.0.0.1", port: replicas[headers.replica ?? 0], method, path, headers };
    const answer = (reply) => {
      if (method === "POST" && held) return held(reply.resume());
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.rawHeaders));
    };
    const pass = () => incoming.pipe(request(options, answer).on("error", () => outgoing.destroy()));
    if (method !== "POST") return pass();
    if (gathered.push(pass) < wanted) return;
    wanted = 0;
    for (const release of gathered.splice(0)) release();
  });
  await once(server.listen(new URL(url).port, "127.0.0.1").unref(), "listening");
  return {
    /** Holds forms back until so many can be passed on together. */
    gather: (count) => (wanted = count),
    /** The answer to the next form never arrives. Resolves once the gateway has given it. */
    loseAnswer: () => new Promise((resolve) => (held = resolve)).then(() => (held = null)),
  };
}

/** In a browser of its own. */
async function open(options) {
  const context = await browser.newContext({ baseURL: url, ...options });
  context.on("weberror", (error) => assert.fail(error.error()));
  return context.newPage();
}

async function signIn(tab, name) {
  await tab.context().addCookies([{ name: "user", value: name, url }]);
  await tab.goto("/sign-in/provider");
  await tab.waitForURL("/");
}

async function decide(tab, button, reason) {
  await tab.getByLabel("Reason").fill(reason);
  await tab.getByRole("button", { name: button, exact: true }).click();
}

/** As someone does when nothing seems to happen. */
async function clickTwice(tab, name) {
  const button = tab.getByRole("button", { name });
  await button.scrollIntoViewIfNeeded();
  const { x, y } = await button.boundingBox();
  await Promise.all([proxy.loseAnswer(), tab.mouse.click(x + 9, y + 9)]);
  await tab.mouse.click(x + 9, y + 9);
}

/** Waits for the words, and returns all of the page's. */
async function sees(tab, words) {
  await tab.locator("main", { hasText: words }).waitFor();
  return tab.locator("main").innerText();
}

/** Each part is drawn to the right of the one before it, or on a later line. */
async function assertDrawnInOrder(element, parts) {
  const boxes = await element.evaluate((root, parts) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    const places = [];
    while (walker.nextNode()) {
      const node = walker.currentNode;
      places.push(...Array.from({ length: node.length }, (_, offset) => [node, offset]));
    }
    let end = 0;
    return parts.map((part) => {
      const start = root.textContent.indexOf(part, end);
      end = start + part.length;
      const [range, [node, offset]] = [new Range(), places[start]];
      range.setStart(node, offset);
      range.setEnd(node, offset + 1);
      return range.getBoundingClientRect().toJSON();
    });
  }, parts);
  for (let index = 1; index < parts.length; index++) {
    const [before, box] = [boxes[index - 1], boxes[index]];
    const lines = (box.top - before.top) / before.height;
    assert.ok(lines > 0.5 || (lines > -0.5 && box.left > before.left), `${parts[index]} is out of its place`);
  }
}

/** Checks that the page fits a phone. */
async function look(tab, name) {
  for (const width of [360, 1280]) {
    await tab.setViewportSize({ width, height: 800 });
    assert.ok((await tab.evaluate(() => document.documentElement.scrollWidth)) <= width, `${name} fits`);
    if (process.env.SCREENSHOTS) {
      await tab.screenshot({
        path: `${process.env.SCREENSHOTS}/deciding-${name}-${width}.png`,
        fullPage: true,
      });
    }
  }
}
