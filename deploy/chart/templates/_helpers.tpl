{{/* Not empty unless `enabled` is false. After an upgrade with --reuse-values, a new value has no default. */}}
{{- define "device-agent.enabled" -}}
{{- if ne (toString .Values.enabled) "false" }}true{{ end -}}
{{- end -}}

{{/* The name of the release's objects, the service account included. */}}
{{- define "device-agent.name" -}}
{{- $chart := .Values.nameOverride | default "device-agent" -}}
{{- .Values.fullnameOverride | default (contains $chart .Release.Name | ternary .Release.Name (print .Release.Name "-" $chart)) -}}
{{- end -}}

{{- define "device-agent.namespace" -}}
{{- .Values.createNamespace | default .Release.Namespace -}}
{{- end -}}

{{/* No value changes these: a DaemonSet's selector is immutable, and `device-agent status` finds the agents by it. */}}
{{- define "device-agent.selector" -}}
app.kubernetes.io/name: device-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "device-agent.labels" -}}
{{- merge (include "device-agent.selector" . | fromYaml) (.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* The same with further labels, for a list of the context and those labels. */}}
{{- define "device-agent.labelsWith" -}}
{{- $root := first . -}}
{{- merge (include "device-agent.selector" $root | fromYaml) (last . | default dict) ($root.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* The metadata of a namespaced object. */}}
{{- define "device-agent.metadata" -}}
name: {{ include "device-agent.name" . }}
namespace: {{ include "device-agent.namespace" . }}
labels:
  {{- include "device-agent.labels" . | nindent 2 }}
{{- end -}}

{{/* The metadata of any other, for a list of the context and the end of the name. */}}
{{- define "device-agent.clusterMetadata" -}}
name: {{ include "device-agent.name" (first .) }}-{{ last . }}
{{- with (first .).Values.commonLabels }}
labels:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Not empty where the agent writes amounts to its Node. Under DRA the scheduler reads ResourceSlices instead. */}}
{{- define "device-agent.publishesCapacity" -}}
{{- if and .Values.publishCapacity (ne .Values.api "dra") }}true{{ end -}}
{{- end -}}

{{/* Not empty where the agent talks to the API server. */}}
{{- define "device-agent.usesApi" -}}
{{- $values := .Values -}}
{{- if or $values.publishCapacity $values.events $values.nodeLabels $values.heal $values.cordons (eq $values.api "dra") }}true{{ end -}}
{{- include "device-agent.readsLabels" . -}}
{{- end -}}

{{/* The agent's user name, as admission policies see it. */}}
{{- define "device-agent.user" -}}
system:serviceaccount:{{ include "device-agent.namespace" . }}:{{ include "device-agent.name" . }}
{{- end -}}
