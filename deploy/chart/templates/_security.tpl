{{- define "device-agent.securityContext" -}}
readOnlyRootFilesystem: true
# The kubelet's folders and sockets belong to root.
runAsUser: 0
{{- if .Values.privileged }}
privileged: true
{{- else }}
{{- $mknod := false }}
{{- range $name, $resource := include "device-agent.resources" . | fromJson }}
  {{- $mknod = or $mknod $resource.wholeBus }}
  {{- range $resource.probes }}
    {{- if has . (list "vaapi" "v4l2" "nvidia") }}
      {{- fail (printf "%s: the %s probe opens devices, which privileged=false forbids; remove one of the two" $name .) }}
    {{- end }}
  {{- end }}
{{- end }}
allowPrivilegeEscalation: false
seccompProfile: {type: RuntimeDefault}
capabilities:
  drop: [ALL]
  {{- if $mknod }}
  add: [MKNOD]
  {{- end }}
{{- end }}
{{- end -}}
