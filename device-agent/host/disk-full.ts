/** Goes by the `code` of the error, which Node sets for file operations and `PodmanError` sets for podman's. */
export function isDiskFull(error: unknown): boolean {
  return error instanceof Error && "code" in error && (error.code === "ENOSPC" || error.code === "EDQUOT");
}
