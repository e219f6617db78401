{{/* What the agent and the check of its config have in common. */}}

{{- define "device-agent.image" -}}
{{- required "set image.repository to where you pushed the image" .Values.image.repository -}}
:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{- define "device-agent.pullSecrets" -}}
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "device-agent.cdiDirectory" -}}
{{- .Values.cdiDirectory | default "/var/run/cdi" | clean -}}
{{- end -}}

{{- define "device-agent.args" -}}
- --config=/etc/device-agent/config.yaml
- --listen=:{{ .Values.port }}
- --plugin-directory={{ clean .Values.pluginDirectory }}
- --kubelet-root={{ clean .Values.kubeletRoot }}
{{- if .Values.hostRoot }}
- --host-root=/host
{{- end }}
{{- with include "device-agent.liveDirectory" . }}
- --live-dir={{ . }}
{{- end }}
{{- if .Values.portable }}
- --portable
{{- end }}
{{- if include "device-agent.readsProc" . }}
- --proc-dir=/host-proc
{{- end }}
{{- if eq .Values.api "dra" }}
- --api=dra
- --cdi-dir={{ include "device-agent.cdiDirectory" . }}
{{- end }}
{{- if include "device-agent.publishesCapacity" . }}
- --publish-capacity
{{- end }}
{{- if .Values.events }}
- --events
{{- end }}
{{- if .Values.nodeLabels }}
- --node-labels
{{- end }}
{{- if .Values.heal }}
- --heal
{{- if .Values.healAsNode }}
- --heal-as-node
{{- end }}
{{- end }}
{{- if .Values.cordons }}
- --cordons
{{- end }}
{{- if .Values.usage }}
- --usage
{{- end }}
{{- range .Values.extraArgs }}
{{- if regexMatch "^--(config|device|domain|preset|restricted)(=|$)" . }}
{{- fail (printf "extraArgs: %s would bypass the admission policies; resources belong in config and restricted" .) }}
{{- end }}
- {{ quote . }}
{{- end }}
{{- end -}}
