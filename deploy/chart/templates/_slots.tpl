{{/* The API version for the .slots policy. Empty where the policy is not installed. */}}
{{- define "device-agent.slotsApi" -}}
{{- if and (include "device-agent.enabled" .) .Values.slotsPolicy (ne .Values.api "dra") (include "device-agent.families" . | fromJsonArray) -}}
  {{- $group := "admissionregistration.k8s.io/" -}}
  {{- $chosen := "" -}}
  {{- range list "v1beta1" "v1" -}}
    {{- if $.Capabilities.APIVersions.Has (print $group . "/MutatingAdmissionPolicy") }}{{ $chosen = . }}{{ end -}}
  {{- end -}}
  {{- /* `helm template` asks no cluster, and knows only --kube-version. */ -}}
  {{- if and (not $chosen) (ne (toString .Values.slotsPolicy) "auto") -}}
    {{- $kubernetes := .Capabilities.KubeVersion.Version -}}
    {{- if semverCompare ">=1.36-0" $kubernetes }}{{ $chosen = "v1" -}}
    {{- else if semverCompare ">=1.34-0" $kubernetes }}{{ $chosen = "v1beta1" -}}
    {{- else }}{{ fail "slotsPolicy needs Kubernetes 1.34; turn it off and add <name>.slots to pods by hand" -}}
    {{- end -}}
  {{- end -}}
  {{- with $chosen }}{{ $group }}{{ . }}{{ end -}}
{{- end -}}
{{- end -}}
