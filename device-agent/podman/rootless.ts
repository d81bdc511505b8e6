/** The agent runs podman as its own user. */
export const isRootless = (): boolean => process.getuid?.() !== 0;
