import { runScript } from "../scripts/run-script.ts";

/** Each is loaded alone, so that one part's modules do not count towards another's memory. */
runScript(async () => {
  const [file = "", name = ""] = process.argv.slice(2);
  await (await import(new URL(`${file}.mjs`, import.meta.url).href))[name]();
  return 0;
});
