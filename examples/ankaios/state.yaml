apiVersion: v1
workloads:
  dashboard:
    runtime: podman
    agent: gw-1
    restartPolicy: ALWAYS
    configs:
      web: listener
    dependencies:
      cache: ADD_COND_RUNNING
    runtimeConfig: |
      image: docker.io/library/nginx:1.27
      commandOptions: ["-p", "{{web.port}}:80"]
  cache:
    runtime: podman
    agent: gw-1
    restartPolicy: ON_FAILURE
    runtimeConfig: |
      image: docker.io/library/redis:7
configs:
  listener:
    port: "8090"
