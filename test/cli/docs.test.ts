import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { read } from "./files.ts";

const pages = [
  "README.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const examples = pages.flatMap((page) =>
  [...readFileSync(page, "utf8").matchAll(/^```yaml\n(apiVersion.*?)^```/gms)].map(([, text]) => [page, text]),
);

test.each(examples)("an example in %s is valid", async (_, text) => {
  expect(await read(text)).toMatchObject({ warnings: [] });
});
