{{- if and (include "device-agent.enabled" .) (include "device-agent.usesApi" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "device-agent.metadata" . | nindent 2 }}
{{- end }}
