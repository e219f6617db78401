{{/* The name of the release's objects, the service account included. */}}
{{- define "device-agent.name" -}}
{{- contains "device-agent" .Release.Name | ternary .Release.Name (print .Release.Name "-device-agent") -}}
{{- end -}}

{{- define "device-agent.namespace" -}}
{{- .Values.createNamespace | default .Release.Namespace -}}
{{- end -}}

{{- define "device-agent.labels" -}}
app.kubernetes.io/name: device-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The metadata of a namespaced object. */}}
{{- define "device-agent.metadata" -}}
name: {{ include "device-agent.name" . }}
namespace: {{ include "device-agent.namespace" . }}
labels:
  {{- include "device-agent.labels" . | nindent 2 }}
{{- end -}}

{{/* Not empty where the agent talks to the API server. */}}
{{- define "device-agent.usesApi" -}}
{{- if or .Values.publishCapacity .Values.events .Values.nodeLabels .Values.heal (eq .Values.api "dra") }}true{{ end -}}
{{- end -}}

{{/* The agent's user name, as admission policies see it. */}}
{{- define "device-agent.user" -}}
system:serviceaccount:{{ include "device-agent.namespace" . }}:{{ include "device-agent.name" . }}
{{- end -}}
