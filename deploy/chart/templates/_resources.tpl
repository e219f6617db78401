{{/* A mapping as JSON, with its keys in lower case: the agent ignores their case. A bare word stands for `name`. */}}
{{- define "device-agent.lowered" -}}
{{- $lowered := dict -}}
{{- range $key, $value := kindIs "map" . | ternary . (dict "name" (toString .)) -}}
  {{- $_ := set $lowered (lower $key) $value -}}
{{- end -}}
{{- toJson $lowered -}}
{{- end -}}

{{/* The same for each item of a list, which may be written as its only item. */}}
{{- define "device-agent.items" -}}
{{- $items := list -}}
{{- range kindIs "slice" . | ternary . (list .) -}}
  {{- if not (kindIs "invalid" .) }}{{ $items = append $items (include "device-agent.lowered" . | fromJson) }}{{ end -}}
{{- end -}}
{{- toJson $items -}}
{{- end -}}

{{/*
The one reader of `config`. It follows agent/config/load.py, and tests compare what the two make of a config.
Gives a JSON list of {name, probes, expose, wholeBus, live, memory, byLabels}. Entries for different nodes may share a name.
*/}}
{{- define "device-agent.entries" -}}
{{- $needs := .Files.Get "files/presets.yaml" | fromYaml -}}
{{- $offers := (.Files.Get "files/dra.yaml" | fromYaml).presets -}}
{{- $domain := include "device-agent.domain" . -}}
{{- $enabled := .Values.config.presets | default list -}}
{{- $plain := $enabled -}}
{{- $written := include "device-agent.items" .Values.config.devices | fromJsonArray -}}
{{- range $written -}}
  {{- /* With groups of its own, an entry replaces the enabled preset of its name. Without, it amends it. */ -}}
  {{- $name := .name | default "" | toString | trim | trimPrefix (print $domain "/") -}}
  {{- if and (has $name $enabled) (not .preset) (not (hasKey . "groups")) }}{{ $_ := set . "preset" $name }}{{ end -}}
  {{- if not .nodes }}{{ $plain = without $plain $name }}{{ end -}}
{{- end -}}
{{- range $plain }}{{ $written = append $written (dict "preset" .) }}{{ end -}}
{{- $entries := list -}}
{{- range $own := $written -}}
  {{- $entry := dict -}}
  {{- with $own.preset -}}
    {{- if not (hasKey $needs (toString .)) -}}
      {{- fail (printf "config: no preset is called %q; choose from %s" (toString .) (keys $needs | sortAlpha | join ", ")) -}}
    {{- end -}}
    {{- $entry = merge (get $needs . | deepCopy) (dig . dict $offers | deepCopy) -}}
  {{- end -}}
  {{- $name := $own.name | default $own.preset | required "config.devices: an entry needs a name" | toString | trim -}}
  {{- $_ := set $entry "name" (contains "/" $name | ternary $name (print $domain "/" $name)) -}}
  {{- range $key := list "probes" "expose" -}}
    {{- $value := get (hasKey $own $key | ternary $own $entry) $key -}}
    {{- $_ := unset $entry $key -}}
    {{- if or $value (kindIs "slice" $value) -}}
      {{- $_ := set $entry $key (include "device-agent.items" $value | fromJsonArray) -}}
    {{- end -}}
  {{- end -}}
  {{- if hasKey $own "groups" -}}
    {{- $entry = omit $entry "wholeBus" "memory" -}}
    {{- range include "device-agent.items" $own.groups | fromJsonArray -}}
      {{- if include "device-agent.isTrue" .wholebus }}{{ $_ := set $entry "wholeBus" true }}{{ end -}}
      {{- if include "device-agent.isLive" .live }}{{ $_ := set $entry "live" true }}{{ end -}}
      {{- if eq (toString .nvidia | trim) "memory" }}{{ $_ := set $entry "memory" true }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- if include "device-agent.isLive" $own.live }}{{ $_ := set $entry "live" true }}{{ end -}}
  {{- with $own.nodes -}}
    {{- $_ := set $entry "byLabels" (not (empty (include "device-agent.lowered" . | fromJson).labels)) -}}
  {{- end -}}
  {{- $entries = append $entries $entry -}}
{{- end -}}
{{- toJson $entries -}}
{{- end -}}

{{/* Not empty for what the agent reads as true. */}}
{{- define "device-agent.isTrue" -}}
{{- if has (toString . | trim | lower) (list "true" "yes" "on" "y") }}true{{ end -}}
{{- end -}}

{{- define "device-agent.isLive" -}}
{{- if or (include "device-agent.isTrue" .) (eq (toString . | trim | lower) "all") }}true{{ end -}}
{{- end -}}

{{/* The folder for live devices. Empty where the config has none. */}}
{{- define "device-agent.liveDirectory" -}}
{{- $live := false -}}
{{- range include "device-agent.entries" . | fromJsonArray }}{{ $live = or $live .live }}{{ end -}}
{{- if $live }}{{ .Values.liveDirectory | default "/dev/device-agent" | clean }}{{ end -}}
{{- end -}}

{{- define "device-agent.domain" -}}
{{- .Values.config.domain | default "devic.es" -}}
{{- end -}}

{{/* The full names of the configured resources, as a sorted JSON list. */}}
{{- define "device-agent.resources" -}}
{{- $names := list -}}
{{- range include "device-agent.entries" . | fromJsonArray }}{{ $names = append $names .name }}{{ end -}}
{{- uniq $names | sortAlpha | toJson -}}
{{- end -}}

{{/* Not empty where the config chooses nodes by their labels. */}}
{{- define "device-agent.readsLabels" -}}
{{- range include "device-agent.entries" . | fromJsonArray }}{{ if .byLabels }}true{{ end }}{{ end -}}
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

{{/* The same for the resources that have probes on some node. */}}
{{- define "device-agent.families" -}}
{{- $probed := list -}}
{{- range include "device-agent.entries" . | fromJsonArray -}}
  {{- if .probes }}{{ $probed = append $probed .name }}{{ end -}}
{{- end -}}
{{- include "device-agent.derivedNames" (uniq $probed) -}}
{{- end -}}
