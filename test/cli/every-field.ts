const apiVersion = "drover/v1";
const metadata = { name: "p", labels: { a: "b" } };
const podSpec = {
  restartPolicy: "Never",
  containers: [{ name: "c", image: "x", command: ["a"], args: ["b"], env: [{ name: "A", value: "1" }] }],
};
const pod = { apiVersion: "v1", kind: "Pod", metadata, spec: podSpec };
const each = (fields, value) => Object.fromEntries(fields.split(" ").map((field) => [field, value]));

const drover = [
  {
    apiVersion,
    kind: "Deployment",
    name: "d",
    where: "a == 1",
    priority: 1,
    properties: { a: "b" },
    replaces: "e",
    rollout: { waves: [1], soak: "1s", maxFailed: "1%", maxUnavailable: { a: 1 }, onFailure: "pause" },
    workloads: {
      a: {
        ...each("image command user", "x"),
        ...each("handOverTimeout stopTimeout", "1s"),
        entrypoint: ["x"],
        workdir: "/x",
        env: { A: "1", B: { secret: "s" } },
        files: { "/a": "x" },
        binaryFiles: { "/b": "/wA=" },
        ports: ["80:80"],
        volumes: ["v:/v"],
        createHostPaths: true,
        limits: { memory: "1m", cpus: 1 },
        healthcheck: { command: "x", retries: 1, ...each("interval timeout startPeriod", "1s") },
        restart: "no",
        networks: { n: { aliases: ["a"] } },
        dependsOn: { b: "running" },
        startedIsEnough: true,
        update: "hand-over",
        drain: "stop",
        stopOrder: 1,
        labels: { a: "b" },
        podmanArgs: ["--init"],
      },
      b: { kube: JSON.stringify(pod) },
    },
  },
  { apiVersion, kind: "Deployment", name: "f", devices: ["gw"], workloads: {} },
  { apiVersion, kind: "Device", name: "gw", properties: { a: "b" }, accepts: "a == 1", env: { a: { A: "1" } } },
  { apiVersion, kind: "DrainRule", name: "r", where: "a == 1", labels: "a == 1", drain: "keep", stopOrder: 1 },
];

const ankaios = {
  apiVersion: "v1",
  workloads: {
    a: {
      runtime: "podman",
      agent: "gw",
      restartPolicy: "NEVER",
      updateStrategy: "AT_MOST_ONCE",
      dependencies: { b: "ADD_COND_RUNNING" },
      tags: { a: "b" },
      configs: { c: "config" },
      controlInterfaceAccess: { allowRules: [{ filterMask: ["a"] }] },
      files: [
        { mountPoint: "/a", data: "{{#if c.a}}{{c.a}}{{/if}}" },
        { mountPoint: "/b", binaryData: "/wA=" },
      ],
      runtimeConfig: "image: x\ncommandOptions: [-p, '{{c.port}}', -e, 'A={{c.a}}', '{{c.flag}}']\n",
    },
    b: { runtime: "podman-kube", agent: "gw", runtimeConfig: JSON.stringify({ manifest: JSON.stringify(pod) }) },
  },
  configs: { config: { a: "x", port: "80:80", flag: "-i" } },
};

const compose = {
  name: "p",
  services: {
    a: {
      ...each("image command entrypoint user container_name", "x"),
      working_dir: "/x",
      environment: ["A=1"],
      env_file: [{ path: "none.env", required: false }],
      labels: { a: "b" },
      ports: ["80:80", { target: 1, published: 2, host_ip: "127.0.0.1", protocol: "udp" }],
      volumes: ["v:/v", { type: "bind", source: "/a", target: "/a", read_only: true }],
      secrets: [{ source: "s", target: "/s" }],
      configs: [{ source: "c", target: "/c" }],
      networks: { n: { aliases: ["a"] } },
      depends_on: { b: { condition: "service_started" } },
      healthcheck: { test: ["CMD", "x"], retries: 1, ...each("interval timeout start_period", "1s") },
      stop_grace_period: "1s",
      deploy: {
        replicas: 1,
        resources: { limits: { memory: "1m", cpus: 1 } },
        restart_policy: { condition: "on-failure", max_attempts: 1 },
      },
      links: ["b:x"],
      volumes_from: ["b"],
      privileged: true,
      sysctls: { a: 1 },
      extra_hosts: ["h:127.0.0.1"],
      ulimits: { nofile: { soft: 1, hard: 1 } },
      logging: { driver: "json-file", options: { "max-size": "1m" } },
    },
    b: { image: "x", network_mode: "host", restart: "no", mem_limit: "1m", cpus: 1, scale: 1 },
    c: { extends: "b", profiles: ["a"] },
  },
  volumes: { v: { name: "v" } },
  networks: { n: { name: "n" } },
  secrets: { s: { name: "s" } },
  configs: { c: { content: "x" } },
};

const balenaLabels = {
  "io.balena.update.strategy": "hand-over",
  "io.balena.update.handover-timeout": 1000,
  "io.balena.features.dbus": "1",
};
const balena = { services: { a: { image: "x", restart: "no", ports: ["80"], labels: balenaLabels } } };

const horizonContainer = {
  ...each("image user network pid ipc", "x"),
  ...each("command entrypoint cap_add devices security_opt", ["x"]),
  ...each("max_memory_mb max_cpus", 64),
  environment: ["B=1"],
  binds: ["/a:/a"],
  ports: [{ HostPort: "80:80", HostIP: "127.0.0.1" }],
  ephemeral_ports: [{ port_and_protocol: "81" }],
  tmpfs: { "/t": "rw" },
  sysctls: { a: "1" },
  secrets: { key: {} },
};
const horizon = [
  {
    org: "us",
    url: "web",
    version: "1.0.0",
    arch: "amd64",
    requiredServices: [{ url: "gps", versionRange: "1.0.0" }],
    userInput: [{ name: "A", defaultValue: "1" }],
    deployment: { services: { web: horizonContainer } },
  },
  { url: "gps", version: "1.0.0", arch: "amd64", deployment: { services: { gps: { image: "x" } } } },
  {
    service: { name: "web", arch: "*", serviceVersions: [{ version: "1.0.0", priority: { priority_value: 1 } }] },
    constraints: ["a == 1"],
    properties: [{ name: "n", value: 1, type: "int" }],
    userInput: [{ serviceUrl: "web", serviceVersionRange: "[1.0.0,2)", inputs: [{ name: "A", value: 2 }] }],
    secretBinding: [{ serviceUrl: "web", serviceArch: "*", secrets: [{ key: "s" }] }],
  },
];

const selector = { matchLabels: { a: "b" }, matchExpressions: [{ key: "a", operator: "In", values: ["b"] }] };
const kubernetes = [
  pod,
  { kind: "Deployment", metadata: { name: "d" }, spec: { replicas: 1, template: { metadata, spec: podSpec } } },
  { kind: "ConfigMap", metadata: { name: "m" }, data: { a: "b" } },
  {
    kind: "MachineDrainRule",
    metadata: { name: "r" },
    spec: { drain: { behavior: "Drain", order: 1 }, pods: [{ selector }] },
  },
];

/** Valid documents of each format that set every field with a parser of its own. */
export const everyField = { drover, ankaios: [ankaios], compose: [compose], balena: [balena], horizon, kubernetes };

/** Yields a copy of the documents for each scalar in them, with `value` in place of that scalar. */
export function* withEachScalar(documents, value, node = documents, path = []) {
  for (const [key, child] of Object.entries(node)) {
    if (typeof child === "object") yield* withEachScalar(documents, value, child, [...path, key]);
    else {
      const copy = JSON.parse(JSON.stringify(documents));
      path.reduce((parent, step) => parent[step], copy)[key] = value;
      yield [[...path, key].join("."), copy];
    }
  }
}
