export const deployment = (name, workloads, fields = { all: true }) => ({
  apiVersion: "drover/v1",
  kind: "Deployment",
  name,
  ...fields,
  workloads,
});

export const deviceDocument = (name, fields = {}) => ({ apiVersion: "drover/v1", kind: "Device", name, ...fields });
