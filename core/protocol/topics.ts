export type Topics = { target: string; report: string };

/** Also the MQTT client id. A device's name holds no colon, so the two parts can be told apart. */
export function thingName(stack: string, device: string): string {
  return `${stack}:${device}`;
}

export function deviceOfThing(stack: string, thing: string): string | undefined {
  const device = thing.slice(stack.length + 1);
  return thing === thingName(stack, device) && /^[\w-]{1,63}$/.test(device) ? device : undefined;
}

export function topicsOf(stack: string, thing: string): Topics {
  return { target: `${stack}/${thing}/target`, report: `${stack}/${thing}/report` };
}

export function deviceOfReportTopic(stack: string, topic: string): string | undefined {
  const thing = topic.split("/")[1] ?? "";
  return topicsOf(stack, thing).report === topic ? deviceOfThing(stack, thing) : undefined;
}
