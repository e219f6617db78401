{{- if and (include "device-agent.enabled" .) .Values.heal }}
{{- include "device-agent.access" (list . "heal" "device-agent.access.heal") }}
{{- end }}

{{- define "device-agent.access.heal" }}
{{- $wakes := eq .Values.api "dra" }}
rules:
  # No pods/eviction: a policy does not see whose pod an eviction is for, so it could not be kept to one node.
  - {apiGroups: [""], resources: [pods], verbs: [delete{{ if $wakes }}, patch{{ end }}]}
  {{- if .Values.healAsNode }}
  - {apiGroups: [authentication.k8s.io], resources: [nodes], verbs: ["impersonate:associated-node"]}
  - apiGroups: [""]
    resources: [pods]
    verbs: ["impersonate-on:associated-node:list", "impersonate-on:associated-node:watch"]
  {{- else }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  # To know whether a successor could run.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  # A deletion does not consult them, so the agent does.
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  {{- if $wakes }}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, devicetaintrules], verbs: [list]}
  {{- end }}
# This confines the writes; admission does not see reads.
writes:
  - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [pods]}
variables:
  # Both ways round, so that one test finds what was added and what was removed.
  - name: pairs
    expression: "request.operation == 'UPDATE' ? [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]] : []"
validations:
  - expression: oldObject.spec.?nodeName.orValue('') == variables.node
    message: device-agent may change only the pods of the node that it runs on
  - expression: oldObject.metadata.?annotations[?'device-agent/heal'].orValue('true') == 'true'
    message: this pod has opted out with the annotation device-agent/heal
  - expression: |-
      request.operation != 'DELETE' || oldObject.metadata.?ownerReferences.orValue([]).exists(o,
        o.?controller.orValue(false) && o.apiVersion + ' ' + o.kind in
          ['apps/v1 ReplicaSet', 'apps/v1 StatefulSet', 'apps/v1 DaemonSet', 'v1 ReplicationController', 'batch/v1 Job'])
    message: device-agent may delete only pods that a controller replaces
  - expression: |-
      variables.pairs.all(p, p[0].spec == p[1].spec &&
        p[0].metadata.all(key, key in ['managedFields', 'annotations'] ||
          key in p[1].metadata && p[0].metadata[key] == p[1].metadata[key]) &&
        dyn(p[0].metadata.?annotations.orValue({})).all(key, key == 'device-agent/woken' ||
          p[1].metadata.?annotations[?key] == optional.of(p[0].metadata.annotations[key])))
    message: device-agent may change only the annotation device-agent/woken
{{- end }}
