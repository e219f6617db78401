{{- define "device-agent.securityContext" -}}
readOnlyRootFilesystem: true
# The kubelet's folders and sockets belong to root.
runAsUser: 0
{{- if .Values.privileged }}
privileged: true
{{- else }}
{{- $opening := (.Files.Get "files/probes.yaml" | fromYaml).privileged }}
{{- range $name, $facts := include "device-agent.reading" . | fromJson }}
  {{- range $opening }}
    {{- if has (print "probe " .) $facts }}
      {{- fail (printf "%s: the %s probe opens devices; remove it, or set privileged=true" $name .) }}
    {{- end }}
  {{- end }}
{{- end }}
allowPrivilegeEscalation: false
seccompProfile: {type: RuntimeDefault}
{{- $added := list }}
{{- if .Values.usage }}
  {{- $added = list "DAC_READ_SEARCH" "SYS_PTRACE" }}
  {{- if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}
# The runtime's profile would hide the host's processes, and those of privileged pods.
appArmorProfile: {type: Unconfined}
  {{- end }}
{{- end }}
capabilities:
  drop: [ALL]
  {{- if or (include "device-agent.has" (list . "live")) (include "device-agent.portable" .) }}
  # live and portable copy device files with their group. The copies stay root's, so setting their mode takes no FOWNER.
  {{- $added = concat (list "CHOWN" "MKNOD") $added }}
  {{- end }}
  {{- if include "device-agent.fences" . }}
  # The fence is a BPF program on each pod's cgroup.
  {{- $added = concat $added (list "NET_ADMIN" "SYS_ADMIN") }}
  {{- end }}
  {{- with $added }}
  add: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* Not empty if the agent must fence pods. */}}
{{- define "device-agent.fences" -}}
{{- if not .Values.unfenced }}{{ include "device-agent.has" (list . "live") }}{{ end -}}
{{- end -}}
