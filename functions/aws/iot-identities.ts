import {
  AttachPolicyCommand,
  AttachThingPrincipalCommand,
  CreateCertificateFromCsrCommand,
  CreateThingCommand,
  DeleteCertificateCommand,
  DeleteThingCommand,
  DescribeCertificateCommand,
  DescribeEndpointCommand,
  DetachPolicyCommand,
  DetachThingPrincipalCommand,
  type IoTClient,
  UpdateCertificateCommand,
} from "@aws-sdk/client-iot";
import { DeleteConnectionCommand, GetConnectionCommand, type IoTDataPlaneClient } from "@aws-sdk/client-iot-data-plane";
import { ValidationError } from "../../core/util/errors.ts";
import type { DeviceIdentityProvider, Log } from "../services.ts";

export type IotClients = { control: IoTClient; host(): Promise<string>; data(): Promise<IoTDataPlaneClient> };

const named = (error: unknown, name: string): error is Error => error instanceof Error && error.name === name;

/** Returns a rejection handler that swallows the named errors and throws any other. */
function ignoring(...names: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!names.some((name) => named(error, name))) throw error;
    return undefined;
  };
}

const notFound = "ResourceNotFoundException";

/** IoT Core's answers when an operation is not offered to this account. Trying again would not help. */
const isUnavailable = (error: unknown): boolean =>
  named(error, "InvalidRequestException") || named(error, "ForbiddenException");

export async function describeEndpoint(control: IoTClient): Promise<string> {
  const { endpointAddress } = await control.send(new DescribeEndpointCommand({ endpointType: "iot:Data-ATS" }));
  if (!endpointAddress) throw new Error("IoT Core returned no endpoint");
  return endpointAddress;
}

export function iotIdentityProvider(
  { control, host, data }: IotClients,
  policyName: string,
  log: Log,
): DeviceIdentityProvider {
  return {
    async issue(thingName, csr) {
      // This fails for a thing that exists only if someone has given it attributes or a type.
      await control.send(new CreateThingCommand({ thingName })).catch(ignoring("ResourceAlreadyExistsException"));
      const created = await control
        .send(new CreateCertificateFromCsrCommand({ certificateSigningRequest: csr }))
        .catch((error) => {
          throw named(error, "InvalidRequestException") ? new ValidationError(`csr: ${error.message}`) : error;
        });
      const { certificateArn, certificateId, certificatePem } = created;
      if (!certificateId || !certificatePem) throw new Error("IoT Core returned no certificate");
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
      await control
        .send(new UpdateCertificateCommand({ certificateId, newStatus: "REVOKED" }))
        .catch(ignoring("CertificateStateException", notFound));
    },

    async remove(certificateId, thingName) {
      const described = await control.send(new DescribeCertificateCommand({ certificateId })).catch(ignoring(notFound));
      const arn = described?.certificateDescription?.certificateArn;
      if (arn) {
        await control.send(new DetachThingPrincipalCommand({ thingName, principal: arn })).catch(ignoring(notFound));
        await control.send(new DetachPolicyCommand({ policyName, target: arn })).catch(ignoring(notFound));
        // Detaching takes a few seconds to take effect.
        const deleted = await control
          .send(new DeleteCertificateCommand({ certificateId, forceDelete: true }))
          .catch(ignoring("DeleteConflictException", notFound));
        if (!deleted) return false;
      }
      // IoT Core refuses to delete a thing that has another certificate, as that of a replaced device does.
      await control.send(new DeleteThingCommand({ thingName })).catch(ignoring("InvalidRequestException", notFound));
      return true;
    },

    async disconnect(clientId) {
      try {
        await (await data()).send(new DeleteConnectionCommand({ clientId })).catch(ignoring(notFound));
      } catch (error) {
        if (!isUnavailable(error)) throw error;
        // IoT Core drops the connection of a revoked certificate by itself, within minutes.
        log.warn("could not disconnect a revoked device", { clientId, error });
      }
    },

    async isConnected(clientId) {
      try {
        const reply = await (await data()).send(new GetConnectionCommand({ clientId })).catch(ignoring(notFound));
        return reply ? reply.connected : false;
      } catch (error) {
        if (!isUnavailable(error)) throw error;
        log.warn("could not ask whether a device is connected", { clientId, error });
        return undefined;
      }
    },

    async endpoint() {
      const [name = "", port = 8883] = (await host()).split(":");
      return { host: name, port: Number(port), fallback: { port: 443, alpn: "x-amzn-mqtt-ca" } };
    },
  };
}
