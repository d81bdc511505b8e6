/**
 * By default the SDK waits for ever, so one dead socket would use up a function's 30 seconds and hide its batch from
 * other instances. With these limits it tries again on a new connection.
 */
export const clientOptions = {
  maxAttempts: 6,
  requestHandler: { connectionTimeout: 2000, requestTimeout: 5000, throwOnRequestTimeout: true },
};
