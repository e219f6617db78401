apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: device-agent
resources:
  - namespace.yaml
  - daemonset.yaml
images:
  # Put in the registry of a release, or your own. `make chart` copies the tag from agent/__init__.py.
  - {name: device-agent, newName: registry.example.com/device-agent, newTag: 0.3.0}
configMapGenerator:
  - name: device-agent
    files: [config.yaml]
    options:
      # The agent reloads its file, so a change needs no new name and no new pods.
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: device-agent
        app.kubernetes.io/instance: device-agent
