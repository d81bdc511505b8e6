import { writeFile } from "node:fs/promises";
import { execa } from "execa";
import { openApiDocument } from "../functions/api/openapi.ts";

const path = "docs/openapi.json";
await writeFile(path, JSON.stringify(openApiDocument()));
await execa("biome", ["format", "--write", path], { preferLocal: true });
