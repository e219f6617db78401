{{/* What `usage` grants. It needs nothing of the API server. */}}

{{/* Not empty where the agent gets the host's /proc. */}}
{{- define "device-agent.readsProc" -}}
{{- if or .Values.usage (include "device-agent.sendsUdevEvents" .) (include "device-agent.movesInterfaces" .) }}true{{ end -}}
{{- end -}}

{{/* Not empty where it gets hostPID: NVML lists only the processes of its caller's namespace. */}}
{{- define "device-agent.hostPID" -}}
{{- if .Values.usage }}{{ include "device-agent.has" (list . "probe nvidia") }}{{ end -}}
{{- end -}}
