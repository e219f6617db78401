apiVersion: v1
kind: Namespace
metadata:
  name: device-agent
  labels:
    # Every other level forbids host paths.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
