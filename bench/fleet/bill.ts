import { print } from "../measure.ts";
import type { Usage } from "./meter.ts";

export type Counted = { sweep: Usage; changeOfTen: Usage; changeOfThousand: Usage; reconnectOfTen: Usage };

/** In US dollars for one of each, in us-east-1, with no free tier. */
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

/** What cannot be counted without AWS. */
const assumed = { callSeconds: 0.01, functionGb: 1, logBytesPerInvocation: 400, bytesPerDevice: 10_000, pollers: 5 };
const [days, minutes] = [30, 30 * 24 * 60];

/** Each event is taken to be an invocation of its own, and each call to come after the one before it. Both are the worst case. */
function costOf(
  { writes, writeUnits, reads, readUnits, down, up, presence, enqueued }: Usage,
  invocations = 0,
): number {
  const events = up + presence;
  const perInvocation = prices.invocation + (assumed.logBytesPerInvocation / 1e9) * prices.loggedGb;
  return [
    writeUnits * prices.writeUnit + readUnits * prices.readUnit,
    // Down is a publish, its delivery and the device's acknowledgement of it.
    (3 * down + up) * prices.message + events * prices.rule,
    // Sent, received and deleted.
    3 * (events * prices.queueRequest + enqueued * prices.fifoRequest),
    (events + enqueued + invocations) * perInvocation,
    (writes + reads + down) * assumed.callSeconds * assumed.functionGb * prices.gbSecond,
  ].reduce((a, b) => a + b);
}

export function printBill({ sweep, changeOfTen, changeOfThousand, reconnectOfTen }: Counted): void {
  const emptyPolls = assumed.pollers * 3 * minutes * (prices.queueRequest + prices.fifoRequest);
  const idle = prices.key + emptyPolls + minutes * costOf(sweep, 1);
  const changePerDevice = (costOf(changeOfThousand) - costOf(changeOfTen)) / 990;
  const changeItself = costOf(changeOfTen, 1) - 10 * changePerDevice + prices.apiRequest;
  // A CONNECT and a SUBSCRIBE count as messages.
  const reconnect = costOf(reconnectOfTen) / 10 + 2 * prices.message;
  const syncState = minutes * prices.connectedMinute + (assumed.bytesPerDevice / 1e9) * prices.storedGb;
  const perDevice = syncState + days * (changePerDevice + reconnect);

  print("an idle stack, a month", `$${idle.toFixed(2)}`);
  for (const devices of [10, 1000, 100_000]) {
    const bill = idle + days * changeItself + devices * perDevice;
    print(
      `${devices.toLocaleString("en")} devices, a month`,
      `$${bill.toFixed(2)}, or $${(bill / devices).toFixed(4)} each`,
    );
  }
}
