{{- /* What `device-agent manifests` prints. */}}
{{- with $api := include "device-agent.slotsApi" . }}
{{- $families := include "device-agent.families" $ }}
{{- $resources := include "device-agent.resources" $ | fromJsonArray | include "device-agent.derivedNames" }}
{{- $spec := $.Files.Get "files/slots_policy.yaml" | replace "@families@" $families | replace "@resources@" $resources | fromYaml }}
{{- $mutations := list }}
{{- range $index, $_ := fromJsonArray $families }}
  {{- $mutations = append $mutations (first $spec.mutations | toJson | replace "@index@" (toString $index) | fromJson) }}
{{- end }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "device-agent.clusterMetadata" (list $ "slots") | nindent 2 }}
spec:
  {{- set $spec "mutations" $mutations | toYaml | nindent 2 }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "device-agent.clusterMetadata" (list $ "slots") | nindent 2 }}
spec:
  policyName: {{ include "device-agent.name" $ }}-slots
{{- end }}
