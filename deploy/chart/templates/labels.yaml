{{- if and (include "device-agent.enabled" .) .Values.nodeLabels }}
{{- include "device-agent.access" (list . "labels" "device-agent.access.labels") }}
{{- end }}

{{- define "device-agent.access.labels" }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
writes:
  - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
variables:
  {{- include "device-agent.access.names" . | nindent 2 }}
  # Both ways round, so that one test finds what was added and what was removed.
  - name: pairs
    expression: "[[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]"
  - name: before
    expression: dyn(oldObject.metadata.?labels.orValue({}))
  - name: after
    expression: dyn(object.metadata.?labels.orValue({}))
  # The labels that the agent made. It may remove these even once the config has lost their names.
  - name: listedBefore
    expression: oldObject.metadata.?annotations[?'device-agent/labels'].orValue('').split(',')
  - name: listedAfter
    expression: object.metadata.?annotations[?'device-agent/labels'].orValue('').split(',')
validations:
  - expression: variables.node == request.name
    message: device-agent may change only the Node that it runs on
  - expression: |-
      variables.pairs.all(p, ['metadata', 'spec', 'status'].all(part, p[0][part].all(key,
          part + '.' + key in ['metadata.managedFields', 'metadata.labels', 'metadata.annotations'] ||
          key in p[1][part] && p[0][part][key] == p[1][part][key])) &&
        dyn(p[0].metadata.?annotations.orValue({})).all(key, key == 'device-agent/labels' ||
          p[1].metadata.?annotations[?key] == optional.of(p[0].metadata.annotations[key])))
    message: device-agent may change only labels and the annotation device-agent/labels
  - expression: |-
      variables.before.all(n, n in variables.after ? variables.after[n] == variables.before[n] :
        n in variables.listedBefore && variables.before[n] == 'true') &&
      variables.listedAfter.all(n, n == '' || n in variables.listedBefore || n in variables.after && !(n in variables.before))
    message: device-agent may change only the labels that it made
  - expression: |-
      variables.after.all(n, n in variables.before || variables.after[n] == 'true' &&
        (n in variables.names || variables.families.exists(f, n.startsWith(f.prefix))))
    message: device-agent may add only labels that are named after the resources in the chart's config
{{- end }}
