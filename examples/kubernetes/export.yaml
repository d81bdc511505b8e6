apiVersion: v1
kind: Pod
metadata:
  name: export
  labels:
    cluster.x-k8s.io/drain: wait-completed
spec:
  restartPolicy: Never
  containers:
    - name: export
      image: docker.io/library/busybox:1.36
      command: [sh, -c, "echo exporting; sleep 30"]
