import { writeFileSync } from "node:fs";
import { request } from "node:http";
import { basename, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { serveMadeUpFleet } from "../../bench/console/fleet.ts";
import { folderWith } from "../cli/files.ts";
import { deployment } from "../support/documents.ts";
import { openPage } from "./support/browser.ts";

async function serve(count) {
  const served = await serveMadeUpFleet(count);
  onTestFinished(served.close);
  return served;
}

test("the fleet is grouped and filtered by its address, with problems first and the keyboard enough", async () => {
  const { page, sees, card, audit } = await openPage((await serve(54)).url);
  await page.getByLabel("Group by").selectOption("site");
  await sees("sensor: exited with code 1", card("Problems"));
  await audit("fleet");
  await page.getByLabel("Where").pressSequentially("site == faro &&");
  await sees("9 of 54 devices");
  await expect.poll(() => page.getByLabel("Where").getAttribute("aria-invalid")).toBe("true");
  await page.keyboard.type(" memory > 512");

  await sees("4 of 54 devices");
  await expect.poll(() => page.url()).toContain("512");
  const other = await page.context().newPage();
  await other.goto(page.url());
  await other.getByText("4 of 54 devices").waitFor();
  await other.close();

  await page.getByLabel("Where").fill("site == faro");
  await sees("9 of 54 devices");
  await page.getByRole("link", { name: "gw-05: failing" }).focus();
  await expect.poll(() => card("site: faro").getByRole("link").first().textContent()).toBe("gw-05");
  await page.keyboard.press("End");
  await page.keyboard.press("Enter");
  await expect.poll(() => page.url()).toContain("#/device/gw-53");
  await sees("this fleet is made up");
});

test("ten thousand devices are all shown, and are read once for any number of tabs and keys", async () => {
  const { url, asked } = await serve(10_000);
  const { page, sees } = await openPage(url);
  await sees("10,000 devices");
  await expect.poll(() => page.locator(".cell").count()).toBe(10_000);
  if (process.env.DROVER_SCREENSHOTS) await page.screenshot({ path: `${process.env.DROVER_SCREENSHOTS}/many.png` });
  await page.getByLabel("Where").pressSequentially("memory == 256");
  await sees("2,500 of 10,000 devices");
  await expect.poll(() => page.locator(".cell").count()).toBe(2500);
  await page.reload();
  await sees("2,500 of 10,000 devices");
  expect(asked.filter((route) => route === "query/fleet")).toHaveLength(1);
});

test("the list is searched and sorted, and the chart and the problems follow the filter", async () => {
  const { url, bodies } = await serve(54);
  const { page, press, sees, card } = await openPage(url);
  const firstName = () => card("Device list").getByRole("link").first().textContent();
  await expect.poll(firstName).toBe("gw-05");
  await press("Name");
  await press("Name");
  await expect.poll(firstName).toBe("gw-53");
  await page.getByLabel("Name contains").fill("GW-0");
  await expect.poll(firstName).toBe("gw-09");
  await sees("1 of them offline", card("Running versions"));
  await card("Problems").getByRole("link", { name: "gw-09" }).waitFor();
  expect(await card("Recent events").getByRole("link").allTextContents()).toEqual(["gw-38", "gw-09"]);

  await page.getByText("Act on the devices shown").click();
  for (const action of ["set", "restart"]) await page.getByLabel("Action").selectOption(action);
  await page.getByLabel("Workload", { exact: true }).fill("sensor");
  await press("Plan for 10 devices");
  await expect.poll(() => bodies.get("query/plan")?.proposal).toMatchObject({ command: "restart" });
  await page.keyboard.press("Escape");

  await page.route("**/api/overview", (route) => route.abort());
  await sees("Stale.");
  expect(await card("Device list").getByText("now", { exact: true }).count()).toBe(0);
  await page.getByLabel("Where").fill("sit == faro");
  await sees("no device has the property sit");
  expect(await page.getByText("No container is running").count()).toBe(0);
});

test("a chosen file or folder is read again each time, and the draft outlives the page", async () => {
  const { url, bodies } = await serve(1);
  const { page, press, sees } = await openPage(url);
  const device = (name) => `apiVersion: drover/v1\nkind: Device\nname: ${name}`;
  const files = { "a.yaml": device("Not Valid"), "sub/B.YML": device("nested"), ".ci/c.yaml": device("hidden") };
  const folder = folderWith(files);
  const chosen = `${basename(folder)}/a.yaml`;
  await page.getByRole("link", { name: "Apply" }).click();
  const shop = (fields) => JSON.stringify(deployment("shop", { app: { image: "r.test/a:1", ...fields } }));
  await page.getByLabel("Paste").fill(shop({ files: { "/etc/site": { from: "conf/site.conf" } } }));
  await press("Plan");
  await sees(": conf/site.conf is not among the chosen files");
  await page.getByLabel("Paste").fill(shop().replace('"all":true', '"where":"site == north &&& a == b"'));
  await press("Plan");
  await expect.poll(() => page.locator(".fault").allTextContents()).toEqual(["&"]);
  // The editor moves the caret to the fault a moment later, which would undo the selection that `fill` replaces.
  await page.locator("textarea:focus").waitFor();
  await page.getByLabel("Paste").fill(device("pasted"));
  await page.getByLabel("Or choose a folder").setInputFiles(folder);
  await page.getByLabel(chosen, { exact: true }).waitFor();
  expect(await page.getByLabel("Or choose a folder").inputValue()).toBe("");
  await press("Plan");
  await sees(`${chosen}:3:`);
  expect(await page.locator("textarea").inputValue()).toBe(device("Not Valid"));
  writeFileSync(join(folder, "a.yaml"), device("chosen"));
  await page.getByLabel("Or choose a folder").setInputFiles(folder);
  await expect.poll(() => page.locator("textarea").inputValue()).toBe(device("chosen"));
  await page.getByRole("link", { name: "Fleet" }).click();
  await page.goBack();
  await press("Plan");
  await expect
    .poll(() => bodies.get("query/plan")?.proposal.documents)
    .toMatchObject([{ name: "chosen" }, { name: "nested" }, { name: "pasted" }]);
  await page.reload();
  expect(await page.getByLabel("Paste").inputValue()).toBe(device("pasted"));
});

test("a dropped folder comes whole, and its Compose file is read with the .env beside it", async () => {
  const { url, bodies } = await serve(1);
  const { page, press, sees } = await openPage(url);
  await page.getByRole("link", { name: "Apply" }).click();
  const folder = folderWith({
    "shop/compose.yaml": "services: {web: {image: 'r.test/web:${TAG}', volumes: ['./conf/site:/etc/site:ro']}}",
    "shop/.env": "TAG=7",
    "shop/conf/site": "north",
    "shop/.git/config": "",
    "loose.yaml": "{apiVersion: drover/v1, kind: Device, name: gw-9}",
  });
  const { x, y } = await page.getByLabel("Paste").boundingBox();
  const session = await page.context().newCDPSession(page);
  const data = { items: [], files: [`${folder}/shop`, `${folder}/loose.yaml`], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"])
    await session.send("Input.dispatchDragEvent", { type, x: x + 9, y: y + 9, data });
  await sees("shop/conf/site");
  expect(await page.getByText(".git").count()).toBe(0);

  await page.getByLabel("Devices to run on").selectOption("all");
  await press("Plan");
  const workloads = { "shop-web": { image: "r.test/web:7", files: { "/etc/site": "north" } } };
  await expect
    .poll(() => bodies.get("query/plan")?.proposal.documents)
    .toMatchObject([{ name: "shop", workloads }, { name: "gw-9" }]);
});

test("a page without the token is told so, and an empty fleet says what to do", async () => {
  const { url, oneTimeUrl } = await serve(0);
  const { page, sees } = await openPage(new URL(url).origin);
  await sees("You are not signed in");
  await page.goto(oneTimeUrl());
  await sees("No devices yet");
});

test("only the console's own page, with this run's token, reaches the API", async () => {
  const { url, oneTimeUrl, asked } = await serve(1);
  const { origin, hash, port } = new URL(url);
  const bearer = (fragment) => `Bearer ${fragment.replace("#token=", "")}`;
  const post = (path, headers, body = {}) =>
    new Promise((resolve, reject) => {
      const all = Object.entries({ origin, authorization: bearer(hash), ...headers }).filter(([, value]) => value);
      request(origin + path, { method: "POST", headers: Object.fromEntries(all) }, (reply) =>
        resolve(reply.resume().statusCode),
      )
        .on("error", reject)
        .end(JSON.stringify(body));
    });
  const rebound = { host: `other.example:${port}`, origin: `http://other.example:${port}` };
  for (const headers of [{ origin: "http://other.example" }, { origin: "http://127.0.0.1:1" }, { origin: "" }, rebound])
    expect(await post("/api/overview", headers)).toBe(403);
  for (const path of ["/api/overview", "/api/stream/terminal", "/api/terminal"]) {
    for (const authorization of ["", "Bearer wrong"]) expect(await post(path, { authorization })).toBe(401);
    expect(await post(path, { origin: "http://other.example" })).toBe(403);
  }
  for (const route of ["changes", "tokens", "constructor"]) expect(await post(`/api/${route}`)).toBe(404);

  // An uploaded file cannot refer to files on the server's disk.
  const data = btoa(`name: x\nservices:\n  a: {image: b, env_file: ${process.cwd()}/package.json}`);
  const files = [{ path: "compose.yaml", data, document: true }];
  expect(await post("/api/plan", {}, { type: "files", files, options: { all: true } })).toBe(400);
  expect(asked).toEqual([]);

  const ticket = { authorization: bearer(new URL(oneTimeUrl()).hash) };
  expect([await post("/session", ticket), await post("/session", ticket)]).toEqual([200, 401]);
  expect(await post("/api/overview")).toBe(200);
  expect((await fetch(origin)).headers.get("content-security-policy")).toContain(
    "default-src 'none'; script-src 'self'",
  );
});
