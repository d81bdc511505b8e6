export const unitName = "drover-agent.service";

/** Systemd expands `%` and `$` even inside quotes. */
function quoted(word: string): string {
  const escaped = word.replace(/[%$]/g, "$&$&");
  return /^[\w./-]+$/.test(word) ? word : JSON.stringify(escaped);
}

export function unitText(command: readonly string[]): string {
  return `[Unit]
Description=Drover agent
# The agent does not wait for network-online.target, because it must start containers even when offline.
# It is ordered after podman-restart.service, so that at shutdown it exits before that service stops any container.
After=local-fs.target network.target podman-restart.service
StartLimitIntervalSec=0

[Service]
ExecStart=${command.map(quoted).join(" ")}
Restart=always
RestartSec=2
# Stopping the service kills only the agent. Its containers and any podman command in progress keep running.
KillMode=process
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`;
}
