export type Topics = { target: string; report: string };

/**
 * The name of a newly enrolled device's IoT thing, which is also its MQTT client id. A stack's name cannot contain an
 * underscore, so the two parts can be told apart.
 */
export function thingName(stack: string, device: string): string {
  return `${stack}_${device}`;
}

/** Release 0.1.0 used a colon, which AWS advises against. Devices that it enrolled keep those names. */
function legacyThingName(stack: string, device: string): string {
  return `${stack}:${device}`;
}

/** Every name that this device's thing can have. For IAM patterns, `device` is `*`. */
export function possibleThingNames(stack: string, device: string): string[] {
  return [thingName(stack, device), legacyThingName(stack, device)];
}

export function enrolledThingName(stack: string, device: string, enrollment: { thing?: string }): string {
  return enrollment.thing ?? legacyThingName(stack, device);
}

export function deviceNameFromThing(stack: string, thing: string): string | undefined {
  const device = thing.slice(stack.length + 1);
  return possibleThingNames(stack, device).includes(thing) && /^[\w-]{1,63}$/.test(device) ? device : undefined;
}

export function deviceTopics(stack: string, thing: string): Topics {
  return { target: `${stack}/${thing}/target`, report: `${stack}/${thing}/report` };
}

export function thingNameFromTopic(stack: string, topic: string): string | undefined {
  const thing = topic.split("/")[1] ?? "";
  return deviceTopics(stack, thing).report === topic ? thing : undefined;
}

/** The rule that ingests reports also matches this topic. No device may publish to it, as no thing has that name. */
export function heartbeatTopic(stack: string): string {
  return deviceTopics(stack, "heartbeat").report;
}
