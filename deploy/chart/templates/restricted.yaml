{{- /* What `device-agent manifests` prints. It follows agent/cluster/restricted.py, which explains the tables. */}}
{{- $spec := .Files.Get "files/restricted_policy.yaml" | fromYaml }}
{{- /* After an upgrade with --reuse-values, a new value has no default. */}}
{{- $listed := kindIs "slice" .Values.restricted | ternary .Values.restricted (.Files.Get "files/defaults.yaml" | fromYaml).restricted }}
{{- if and (include "device-agent.enabled" .) $listed }}
{{- $domain := include "device-agent.domain" . }}
{{- $entries := include "device-agent.config.entries" . | fromJsonArray }}
{{- $configured := include "device-agent.resources" . | fromJsonArray }}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml }}
{{- $hasPolicies := semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}

{{- $labels := dict }}
{{- range $listed }}
  {{- $name := contains "/" . | ternary . (print $domain "/" .) }}
  {{- $isOwn := eq (dir $name) $domain }}
  {{- if not (or (has $name $configured) (and $isOwn (hasKey $presets (base $name)))) }}
    {{- fail (printf "restricted: %q is neither a resource of the config nor a preset; name one of %s" . (join ", " $configured)) }}
  {{- else if and (not $hasPolicies) (has $name $configured) }}
    {{- fail (printf "restricted: it takes Kubernetes 1.30 to restrict %s; take it out of the config, or out of restricted" $name) }}
  {{- end }}
  {{- $_ := set $labels $name ($isOwn | ternary (print "access.devic.es/" (base $name)) (print "access." $name)) }}
{{- end }}
{{- $restricted := keys $labels | sortAlpha | include "device-agent.derivedNames" | fromJsonArray }}

{{- $exact := dict }}{{ $prefixes := dict }}{{ $onAllNodes := list }}
{{- range $entry := $entries }}
  {{- if $entry.onAllNodes }}{{ $onAllNodes = append $onAllNodes $entry.name }}{{ end }}
  {{- range $restricted }}
    {{- if and (not (hasKey $labels $entry.name)) (hasPrefix .prefix $entry.name) }}
      {{- $alike := list $entry.name | include "device-agent.derivedNames" | fromJsonArray | first }}
      {{- $_ := set (set $exact $alike.name "") $alike.slots "" }}
      {{- range $entry.facts }}{{ if hasPrefix "probe " . }}{{ $_ := set $prefixes $alike.prefix "" }}{{ end }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $byClass := "deviceclass.resource.kubernetes.io/" }}
{{- range $entry := $entries }}
  {{- with $label := get $labels $entry.name }}
    {{- range $name, $needs := include "device-agent.dra.subNames" (list $ $entry) | fromJson }}
      {{- if not (has $name $onAllNodes) }}
        {{- $_ := set (set $exact $name $label) (print $byClass (include "device-agent.dra.className" (list $domain $name))) $label }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $allLabels := list }}
{{- range $restricted }}
  {{- $label := get $labels .name }}
  {{- $class := print $byClass (include "device-agent.dra.className" (list $domain .name)) }}
  {{- $pool := print "pool:" $domain "/" (include "device-agent.dra.label" (list $domain .name 22)) "-" (sha256sum .name | trunc 8) }}
  {{- range list .name .slots $class $pool }}{{ $_ := set $exact . $label }}{{ end }}
  {{- $_ := set $prefixes .prefix $label }}
  {{- $allLabels = append $allLabels $label }}
{{- end }}
{{- $pairs := list }}
{{- range $prefix, $label := $prefixes }}{{ $pairs = prepend $pairs (list $prefix $label) }}{{ end }}

{{- if $hasPolicies }}
{{- $tables := dict "labels" $allLabels "names" $exact "prefixes" $pairs }}
{{- range $spec.variables }}
  {{- if hasKey $tables .name }}{{ $_ := set . "expression" (get $tables .name | toJson) }}{{ end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "device-agent.clusterMetadata" (list . "restricted") | nindent 2 }}
spec:
  {{- toYaml $spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "device-agent.clusterMetadata" (list . "restricted") | nindent 2 }}
spec:
  policyName: {{ include "device-agent.name" . }}-restricted
  validationActions: [Deny]
{{- end }}
{{- end }}
