# k3s keeps the kubelet's usual folder, unless it was started with a root-dir argument for the kubelet.
kubeletRoot: /var/lib/kubelet
