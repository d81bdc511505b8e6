/** The address to connect to, if the URL names this machine. Names under `.localhost` are never looked up in DNS. */
export function getLoopbackAddress({ hostname }: URL): string | undefined {
  if (/^127(\.\d+){3}$/.test(hostname)) return hostname;
  if (hostname === "[::1]") return "::1";
  return /(^|\.)localhost$/.test(hostname) ? "127.0.0.1" : undefined;
}

/** Requests carry credentials and secrets, so plain HTTP is allowed only where they do not leave the machine. */
export function isSafeEndpoint(text: string): boolean {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url?.protocol === "https:" || (url?.protocol === "http:" && getLoopbackAddress(url) !== undefined);
}

export function unsafeEndpointMessage(url: string): string {
  return `${url} is not an https: URL, and plain http: is accepted only for loopback addresses`;
}
