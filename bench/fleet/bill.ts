import { print } from "../measure.ts";
import type { Usage } from "./meter.ts";

export type Counted = { sweep: Usage; changeOfTen: Usage; changeOfThousand: Usage; reconnectOfTen: Usage };

/** Unit prices in US dollars, in us-east-1, without the free tier. */
const prices = {
  connectedMinute: 0.08e-6,
  message: 1e-6,
  rule: 0.3e-6,
  writeUnit: 0.625e-6,
  readUnit: 0.125e-6,
  storedGb: 0.25 + 0.2,
  invocation: 0.2e-6,
  gbSecond: 0.0000133334,
  queueRequest: 0.4e-6,
  fifoRequest: 0.5e-6,
  apiRequest: 1e-6,
  key: 1,
  loggedGb: 0.5,
};

/** Assumptions for what cannot be measured without AWS. */
const assumed = { callSeconds: 0.01, functionGb: 1, logBytesPerInvocation: 400, bytesPerDevice: 10_000, pollers: 5 };
const [days, minutes] = [30, 30 * 24 * 60];

/** Assumes the worst case: each event is a separate invocation, and all calls are sequential. */
function computeCost(
  { writes, writeUnits, reads, readUnits, down, up, presence, enqueued }: Usage,
  invocations = 0,
): number {
  const events = up + presence;
  const perInvocation = prices.invocation + (assumed.logBytesPerInvocation / 1e9) * prices.loggedGb;
  return [
    writeUnits * prices.writeUnit + readUnits * prices.readUnit,
    // A message to a device is billed three times: the publish, the delivery, and the device's PUBACK.
    (3 * down + up) * prices.message + events * prices.rule,
    // Each queue message takes three requests: send, receive and delete.
    3 * (events * prices.queueRequest + enqueued * prices.fifoRequest),
    (events + enqueued + invocations) * perInvocation,
    (writes + reads + down) * assumed.callSeconds * assumed.functionGb * prices.gbSecond,
  ].reduce((a, b) => a + b);
}

export function printBill({ sweep, changeOfTen, changeOfThousand, reconnectOfTen }: Counted): void {
  const emptyPolls = assumed.pollers * 3 * minutes * (prices.queueRequest + prices.fifoRequest);
  const idle = prices.key + emptyPolls + minutes * computeCost(sweep, 1);
  const changePerDevice = (computeCost(changeOfThousand) - computeCost(changeOfTen)) / 990;
  const changeItself = computeCost(changeOfTen, 1) - 10 * changePerDevice + prices.apiRequest;
  // A CONNECT and a SUBSCRIBE count as messages.
  const reconnect = computeCost(reconnectOfTen) / 10 + 2 * prices.message;
  const connectionAndStorage = minutes * prices.connectedMinute + (assumed.bytesPerDevice / 1e9) * prices.storedGb;
  const perDevice = connectionAndStorage + days * (changePerDevice + reconnect);

  print("an idle stack, a month", `$${idle.toFixed(2)}`);
  for (const devices of [10, 1000, 100_000]) {
    const bill = idle + days * changeItself + devices * perDevice;
    print(
      `${devices.toLocaleString("en")} devices, a month`,
      `$${bill.toFixed(2)}, or $${(bill / devices).toFixed(4)} each`,
    );
  }
}
