import {
  AttachPolicyCommand,
  AttachThingPrincipalCommand,
  CreateCertificateFromCsrCommand,
  CreateThingCommand,
  DescribeCertificateCommand,
  DescribeEndpointCommand,
  type IoTClient,
  UpdateCertificateCommand,
} from "@aws-sdk/client-iot";
import { DeleteConnectionCommand, type IoTDataPlaneClient } from "@aws-sdk/client-iot-data-plane";
import { Refusal } from "../../core/errors.ts";
import type { Registry } from "../services.ts";

export type IotClients = { control: IoTClient; host(): Promise<string>; data(): Promise<IoTDataPlaneClient> };

const named = (error: unknown, name: string): error is Error => error instanceof Error && error.name === name;

function unlessMissing(error: unknown): void {
  if (!named(error, "ResourceNotFoundException")) throw error;
}

export async function describeEndpoint(control: IoTClient): Promise<string> {
  const { endpointAddress } = await control.send(new DescribeEndpointCommand({ endpointType: "iot:Data-ATS" }));
  if (!endpointAddress) throw new Error("IoT Core named no endpoint");
  return endpointAddress;
}

export function iotRegistry({ control, host, data }: IotClients, policyName: string): Registry {
  return {
    async issue(thingName, csr) {
      await control.send(new CreateThingCommand({ thingName }));
      const created = await control
        .send(new CreateCertificateFromCsrCommand({ certificateSigningRequest: csr }))
        .catch((error) => {
          throw named(error, "InvalidRequestException") ? new Refusal(`csr: ${error.message}`) : error;
        });
      const { certificateArn, certificateId, certificatePem } = created;
      if (!certificateId || !certificatePem) throw new Error("IoT Core gave no certificate");
      await control.send(new AttachThingPrincipalCommand({ thingName, principal: certificateArn }));
      await control.send(new AttachPolicyCommand({ policyName, target: certificateArn }));
      return { id: certificateId, pem: certificatePem };
    },

    async activate(certificateId) {
      const { certificateDescription } = await control.send(new DescribeCertificateCommand({ certificateId }));
      const { certificatePem, status } = certificateDescription ?? {};
      if (!certificatePem) throw new Error(`IoT Core lacks the certificate ${certificateId}`);
      if (status === "INACTIVE")
        await control.send(new UpdateCertificateCommand({ certificateId, newStatus: "ACTIVE" }));
      return { id: certificateId, pem: certificatePem };
    },

    async revoke(certificateId) {
      await control.send(new UpdateCertificateCommand({ certificateId, newStatus: "REVOKED" })).catch((error) => {
        if (!named(error, "CertificateStateException")) unlessMissing(error);
      });
    },

    async disconnect(clientId) {
      await (await data()).send(new DeleteConnectionCommand({ clientId })).catch(unlessMissing);
    },

    async endpoint() {
      const [name = "", port] = (await host()).split(":");
      // Only an emulator names a port.
      return port
        ? { host: name, port: Number(port) }
        : { host: name, port: 8883, fallback: { port: 443, alpn: "x-amzn-mqtt-ca" } };
    },
  };
}
