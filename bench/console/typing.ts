import { chromium, type Page } from "playwright-core";
import { findProgram } from "../../scripts/machine/packages.ts";
import { installedPath } from "../installed.ts";
import { interleaved, report, timed } from "../measure.ts";
import { serveMadeUpFleet } from "./fleet.ts";

/** While this is typed and then deleted, it matches all, none and some of the fleet in turn. */
const constraint = "memory >= 768 && site != faro";
const keys = [...constraint, ...Array.from(constraint, () => "Backspace")];

function timeKeystroke(page: Page): () => Promise<number> {
  let typed = 0;
  return () =>
    timed(async () => {
      await page.keyboard.press(keys[typed++ % keys.length] ?? "");
      await page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))");
    });
}

export async function typing(): Promise<void> {
  const browser = await chromium.launch({ executablePath: findProgram("chromium") });
  const open = async (count: number): Promise<Page> => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    await page.goto((await serveMadeUpFleet(count, installedPath("console"))).url);
    await page.getByLabel("Where").focus();
    return page;
  };
  const { few, many } = await interleaved(2 * keys.length, {
    few: timeKeystroke(await open(100)),
    many: timeKeystroke(await open(10_000)),
  });
  await browser.close();
  report("from a key to the next frame, 100 devices", few, "ms");
  report("the same with 10,000 devices", many, "ms", { "100": few });
}
