/** In a pattern, `*` stands for any text. */
export function matchesPattern(pattern: string, name: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return name === first;
  let offset = name.startsWith(first) ? first.length : -1;
  for (const part of rest) {
    const found = offset < 0 ? -1 : name.indexOf(part, offset);
    offset = found < 0 ? -1 : found + part.length;
  }
  return offset >= 0 && name.slice(offset).endsWith(last);
}
