/** Works out the options of a container that depend on the device as it is now. */

import { type PodmanOption, parsePodmanArgs } from "../../core/documents/workload/podman-args.ts";
import type { ContainerInputs, WorkloadSettings } from "../../core/protocol/workload-spec.ts";
import { PodmanError, podman } from "./cli.ts";
import { deviceOptions } from "./devices.ts";
import { dockerDefaultOptions } from "./docker-defaults.ts";
import type { ImageConfig } from "./image-config.ts";
import { deviceFilter, labels } from "./labels.ts";
import { findHostAddress } from "./networks.ts";

async function sharedNetworkOptions(device: string, { networkOf }: ContainerInputs): Promise<string[]> {
  if (!networkOf) return [];
  const find = async (...filters: string[]): Promise<string | undefined> => {
    const byLabel = [`${labels.workload}=${networkOf.workload}`, ...filters].map((one) => `--filter=label=${one}`);
    return (await podman(["ps", "--all", "--quiet", "--no-trunc", deviceFilter(device), ...byLabel])).split("\n")[0];
  };
  // The hash tells the two containers of a hand-over apart. It is another one after a revert that kept a newer secret.
  const id = (await find(`${labels.hash}=${networkOf.hash}`)) || (await find());
  if (!id) throw new PodmanError(`it shares the network of ${networkOf.workload}, which has no container`);
  return [`--network=container:${id}`];
}

/** Returns these options, followed by the workload's `podmanArgs`. */
export async function hostOptions(
  device: string,
  inputs: ContainerInputs,
  { dockerDefaults }: WorkloadSettings,
  readImage: () => Promise<ImageConfig>,
): Promise<string[]> {
  const options = parsePodmanArgs(inputs.podmanArgs ?? []);
  const isPrivileged = options.some(({ name, value }) => name === "privileged" && value !== "false");
  const adapt = async ({ name, value = "", words }: PodmanOption): Promise<string[]> => {
    if (name === "device") return deviceOptions(value, isPrivileged);
    // Docker's tmpfs starts empty, where podman copies the image's files into it.
    if (name === "tmpfs" && dockerDefaults && !value.includes("tmpcopyup"))
      return [`--tmpfs=${value}${value.includes(":") ? "," : ":"}notmpcopyup`];
    const host = name === "add-host" && /^(.+)[:=]host-gateway$/.exec(value)?.[1];
    const address = host && (await findHostAddress(inputs));
    return address ? [`--add-host=${host}:${address}`] : words;
  };
  const parts = await Promise.all([
    sharedNetworkOptions(device, inputs),
    dockerDefaults ? dockerDefaultOptions(inputs, options, readImage) : [],
    ...(inputs.devices ?? []).map((text) => deviceOptions(text, isPrivileged)),
    ...options.map(adapt),
  ]);
  return parts.flat();
}
