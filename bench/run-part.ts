import { runScript } from "../scripts/run-script.ts";

/** Each benchmark runs in its own process, so that the modules of one do not count toward the memory of another. */
runScript(async () => {
  const [file = "", name = ""] = process.argv.slice(2);
  await (await import(new URL(`${file}.mjs`, import.meta.url).href))[name]();
  return 0;
});
