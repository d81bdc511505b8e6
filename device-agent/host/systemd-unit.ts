export const unitName = "drover-agent.service";

/** Systemd expands `%` and `$` even inside quotes. */
function quoted(word: string): string {
  const escaped = word.replace(/[%$]/g, "$&$&");
  return /^[\w./-]+$/.test(word) ? word : JSON.stringify(escaped);
}

export function unitText(command: readonly string[]): string {
  return `[Unit]
Description=Drover agent
# Not network-online: with no network it still has containers to start.
# After podman's own service, so that at a shutdown the agent ends before that stops any container.
After=local-fs.target network.target podman-restart.service
StartLimitIntervalSec=0

[Service]
ExecStart=${command.map(quoted).join(" ")}
Restart=always
RestartSec=2
# Only the agent: its containers, and a podman command that is under way, outlive it.
KillMode=process
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`;
}
