# Talos enforces the baseline Pod Security level, so the agent needs a namespace with the privileged label.
createNamespace: device-agent
kubeletRoot: /var/lib/kubelet
