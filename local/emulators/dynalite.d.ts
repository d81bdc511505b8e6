declare module "dynalite" {
  import type { Server } from "node:http";

  /** Without `path`, the tables are in memory. */
  export default function dynalite(options: { path?: string; createTableMs?: number }): Server;
}
