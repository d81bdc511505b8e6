import type { TableClient } from "./attributes.ts";
import { Catalogs } from "./catalogs.ts";
import { Table } from "./table.ts";

export type Store = { table: Table; catalogs: Catalogs };

export function openStore(client: TableClient, tableName: string): Store {
  const table = new Table(client, tableName);
  return { table, catalogs: new Catalogs(table) };
}
