{{/* The configured resources as JSON: a map from full name to {probes, wholeBus}. It follows the agent's rules. */}}
{{- define "device-agent.resources" -}}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml -}}
{{- $domain := .Values.config.domain | default "devic.es" -}}
{{- $entries := list -}}
{{- range .Values.config.presets -}}
  {{- $entries = append $entries (dict "name" . "preset" .) -}}
{{- end -}}
{{- $found := dict -}}
{{- range concat $entries (.Values.config.devices | default list) -}}
  {{- $name := .name | default .preset | required "config.devices: an entry needs a name" -}}
  {{- $name = contains "/" $name | ternary $name (print $domain "/" $name) -}}
  {{- $base := dict -}}
  {{- if .preset -}}
    {{- if not (hasKey $presets .preset) -}}
      {{- fail (printf "config: no preset is called %q; choose from %s" .preset (keys $presets | sortAlpha | join ", ")) -}}
    {{- end -}}
    {{- $base = get $presets .preset -}}
  {{- else if not (hasKey . "groups") -}}
    {{- $base = get $found $name | default dict -}}
  {{- end -}}
  {{- $probes := hasKey . "probes" | ternary .probes $base.probes | default list -}}
  {{- $wholeBus := hasKey . "groups" | ternary (contains "\"wholeBus\":true" (toJson .groups)) $base.wholeBus -}}
  {{- $_ := set $found $name (dict "probes" $probes "wholeBus" $wholeBus) -}}
{{- end -}}
{{- toJson $found -}}
{{- end -}}

{{/* A JSON list of {name, prefix, slots} for a list of full names, by the formulas of agent/model/names.py. */}}
{{- define "device-agent.derivedNames" -}}
{{- $rows := list -}}
{{- range sortAlpha . -}}
  {{- $slots := print (base .) ".slots" -}}
  {{- if gt (len $slots) 63 -}}
    {{- $slots = print (trunc 54 $slots) "-" (sha256sum $slots | trunc 8) -}}
  {{- end -}}
  {{- $prefix := print (base .) "-" | trunc 54 -}}
  {{- $rows = append $rows (dict "name" . "prefix" (print (dir .) "/" $prefix) "slots" (print (dir .) "/" $slots)) -}}
{{- end -}}
{{- toJson $rows -}}
{{- end -}}

{{/* The same for the resources that have probes. */}}
{{- define "device-agent.families" -}}
{{- $probed := list -}}
{{- range $name, $resource := include "device-agent.resources" . | fromJson -}}
  {{- if $resource.probes }}{{ $probed = append $probed $name }}{{ end -}}
{{- end -}}
{{- include "device-agent.derivedNames" $probed -}}
{{- end -}}
