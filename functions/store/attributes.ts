import type { AttributeValue, DynamoDBClient } from "@aws-sdk/client-dynamodb";

export type TableClient = Pick<DynamoDBClient, "send">;

export type Key = { pk: string; sk: string };

/** An item or a key in DynamoDB's wire format. */
export type Attributes = Record<string, AttributeValue>;

export const toAttributes = ({ pk, sk }: Key): Attributes => ({ pk: { S: pk }, sk: { S: sk } });
export const toKey = ({ pk, sk }: Attributes = {}): Key => ({ pk: pk?.S ?? "", sk: sk?.S ?? "" });
