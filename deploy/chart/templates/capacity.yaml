{{- if and (include "device-agent.enabled" .) (include "device-agent.publishesCapacity" .) }}
{{- include "device-agent.access" (list . "capacity" "device-agent.access.capacity") }}
{{- end }}

{{- define "device-agent.access.capacity" }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
# A write to the status can change labels and annotations too.
writes:
  - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
variables:
  {{- include "device-agent.access.names" . | nindent 2 }}
  # Both ways round, so that one test finds what was added and what was removed.
  - name: pairs
    expression: "[[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]"
validations:
  - expression: variables.node == request.name
    message: device-agent may change only the Node that it runs on
  - expression: |-
      variables.pairs.all(p, ['metadata', 'spec', 'status'].all(part, p[0][part].all(key,
        part + '.' + key in ['metadata.managedFields', 'status.capacity', 'status.allocatable'] ||
        key in p[1][part] && p[0][part][key] == p[1][part][key])))
    message: device-agent may change only status.capacity and status.allocatable
  - expression: |-
      variables.pairs.all(p, ['capacity', 'allocatable'].all(list, dyn(p[0].status[?list].orValue({})).all(n,
        p[1].status[?list][?n].orValue('') == p[0].status[list][n] ||
        n in variables.names || variables.families.exists(f, n == f.slots || n.startsWith(f.prefix)))))
    message: device-agent may change only the amounts of the resources in the chart's config
{{- end }}
