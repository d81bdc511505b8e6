import type { EnrollReply } from "../core/protocol/enrollment.ts";
import type { Store } from "./store/store.ts";

/** Asks for a shard to be reconciled. Requests for one shard are served one after another. */
export type ReconcileQueue = { enqueue(shards: readonly number[]): Promise<void> };

export type Broker = { publish(topic: string, payload: string): Promise<void> };

export type Certificate = { id: string; pem: string };

export type DeviceIdentityProvider = {
  /** Signs the request for that thing. The certificate is not active yet. Throws a Refusal for a bad request. */
  issue(thing: string, csr: string): Promise<Certificate>;
  /** Lets it connect, unless it has been revoked. */
  activate(id: string): Promise<Certificate>;
  /** Does nothing to a certificate that is already revoked. */
  revoke(id: string): Promise<void>;
  /** Deletes a revoked certificate, and its thing unless that has another. Returns false if it must be tried again. */
  remove(id: string, thing: string): Promise<boolean>;
  disconnect(thing: string): Promise<void>;
  /** Returns undefined if the broker does not answer such questions. */
  isConnected(thing: string): Promise<boolean | undefined>;
  endpoint(): Promise<EnrollReply["broker"]>;
};

/** Makes and unwraps data keys, each bound to its context. */
export type Vault = {
  newKey(context: Record<string, string>): Promise<{ plain: Buffer; wrapped: Buffer }>;
  unwrap(wrapped: Buffer, context: Record<string, string>): Promise<Buffer>;
};

export type Log = {
  warn(message: string, fields: Record<string, unknown>): void;
  error(message: string, fields: Record<string, unknown>): void;
};

/** What the functions measure for the stack's alarms and dashboard. */
export type MetricName = "Errors" | "UnknownDeviceReports" | "ShardLag" | "PendingDeliveries";

export type Metrics = { record(name: MetricName, value: number): void };

/** The world as the functions see it. `aws/` fills it in for Lambda, and the embedded control plane for itself. */
export type Services = {
  /** Starts every thing name and topic. */
  stack: string;
  store: Store;
  queue: ReconcileQueue;
  broker: Broker;
  registry: DeviceIdentityProvider;
  vault: Vault;
  /** `user:password`, or nothing if this control plane has no access to ECR. */
  ecrLogin(registry: string): Promise<string | undefined>;
  log: Log;
  metrics: Metrics;
  now(): number;
};
