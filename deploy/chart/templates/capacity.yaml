{{- /* `publishCapacity` and `heal` both write to the Node's status. Two policies would each refuse the other's writes. */}}
{{- if and (include "device-agent.enabled" .) (or (include "device-agent.publishesCapacity" .) .Values.heal) }}
{{- include "device-agent.access" (list . "capacity" "device-agent.access.capacity") }}
{{- end }}

{{- define "device-agent.access.capacity" }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
# A write to the status can change labels and annotations too.
writes:
  - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
variables:
  {{- if include "device-agent.publishesCapacity" . }}
  {{- include "device-agent.access.names" . | nindent 2 }}
  {{- end }}
  # Both ways round, so that one test finds what was added and what was removed.
  - name: pairs
    expression: "[[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]"
validations:
  - expression: variables.node == request.name
    message: device-agent may change only the Node that it runs on
  - expression: |-
      variables.pairs.all(p, ['metadata', 'spec', 'status'].all(part, p[0][part].all(key,
        part + '.' + key in ['metadata.managedFields', 'metadata.annotations', 'status.capacity', 'status.allocatable'] ||
        key in p[1][part] && p[0][part][key] == p[1][part][key])))
    message: device-agent may change only annotations, status.capacity and status.allocatable
  - expression: |-
      variables.pairs.all(p, dyn(p[0].metadata.?annotations.orValue({})).all(key,
        {{- if .Values.heal }}
        key.startsWith('device-agent/arrivals.v1.') ||
        {{- end }}
        p[1].metadata.?annotations[?key] == optional.of(p[0].metadata.annotations[key])))
    message: device-agent may change only the annotations device-agent/arrivals.v1.*, and only with heal
  - expression: |-
      variables.pairs.all(p, ['capacity', 'allocatable'].all(list, dyn(p[0].status[?list].orValue({})).all(n,
        {{- if include "device-agent.publishesCapacity" . }}
        n in variables.names || variables.families.exists(f, n == f.slots || n.startsWith(f.prefix)) ||
        {{- end }}
        p[1].status[?list][?n].orValue('') == p[0].status[list][n])))
    message: device-agent may change only the amounts of the resources in the chart's config, and only with publishCapacity
{{- end }}
