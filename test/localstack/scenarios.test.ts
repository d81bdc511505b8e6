// Run by `npm run test:localstack`, once that has deployed the stack.
import { IoTClient } from "@aws-sdk/client-iot";
import { keepConnected } from "../../device-agent/link/connection.ts";
import { defineScenarios } from "../aws/support/scenarios.ts";

const endpoint = process.env.AWS_ENDPOINT_URL;
const ca = await (await fetch(`${endpoint}/_aws/iot/LocalStackIoTRootCA.pem`)).text();

const stack = {
  env: { AWS_ENDPOINT_URL: endpoint },
  iot: new IoTClient({ endpoint }),
  connect(identity, listener) {
    // LocalStack's broker has an authority of its own, and wants IoT Core's protocol name on any port.
    const fallback = { port: identity.broker.port, alpn: "x-amzn-mqtt-ca" };
    return keepConnected({ ...identity, broker: { ...identity.broker, ca, fallback } }, listener, console.error);
  },
};

defineScenarios(() => stack);
