{{- if include "device-agent.enabled" . }}
{{- if not (include "device-agent.resources" . | fromJsonArray) }}
{{- fail "config: nothing to offer; set config.presets or config.devices" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "device-agent.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "device-agent.config" . | fromJson | toYaml | nindent 4 }}
{{- end }}
