{{/*
The only place that reads `config`. Helm cannot ask the agent, and rights and policies must be known before it runs.
It follows agent/config/entries.py and live.py, and leaves it to the agent to find errors. Two things hold it to them:
tests/e2e/test_chart_agreement.py, and the config check, which is given `device-agent.reading`.
*/}}

{{/* The agents' config as JSON: `config`, and then what each value `config-NAME` adds. It follows agent/config/values.py. */}}
{{- define "device-agent.config" -}}
{{- $config := .Values.config | default dict | deepCopy -}}
{{- $added := list -}}
{{- range $key, $part := .Values -}}
  {{- if and (hasPrefix "config-" $key) $part -}}
    {{- $added = concat $added (include "device-agent.config.presets" $part | fromJsonArray) -}}
    {{- range $part.devices -}}
      {{- $devices := $config.devices | default list -}}
      {{- if not (has . $devices) }}{{ $_ := set $config "devices" (append $devices .) }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $added -}}
  {{- $own := include "device-agent.config.presets" $config | fromJsonArray -}}
  {{- if has "auto" (concat $own $added) -}}
    {{- /* To name one of these would take from it what `auto` adds, such as its -sn- names. */ -}}
    {{- range .Files.Get "files/auto.yaml" | fromYaml | keys }}{{ $added = without $added . }}{{ end -}}
  {{- end -}}
  {{- $_ := set $config "presets" (concat $own $added | uniq) -}}
{{- end -}}
{{- toJson $config -}}
{{- end -}}

{{/* A JSON list of the names in a mapping's `presets`, which may be written with commas. */}}
{{- define "device-agent.config.presets" -}}
{{- $names := list -}}
{{- range join "," .presets | splitList "," }}{{ $names = append $names (trim .) }}{{ end -}}
{{- compact $names | toJson -}}
{{- end -}}

{{/* As for the agent, the variable DOMAIN comes before the file. */}}
{{- define "device-agent.domain" -}}
{{- $domain := (.Values.config).domain | default "devic.es" -}}
{{- range .Values.extraEnv }}{{ if and (eq (toString .name) "DOMAIN") .value }}{{ $domain = .value }}{{ end }}{{ end -}}
{{- $domain -}}
{{- end -}}

{{/*
What the other templates know of `config`, as JSON: for each full resource name, the facts that hold on some node.
The facts are "live", "nodes.labels", and "probe NAME", where any program's NAME is "command".
*/}}
{{- define "device-agent.reading" -}}
{{- $reading := dict -}}
{{- range include "device-agent.config.entries" . | fromJsonArray -}}
  {{- $_ := set $reading .name (concat (dig .name list $reading) .facts | uniq | sortAlpha) -}}
{{- end -}}
{{- toJson $reading -}}
{{- end -}}

{{/* Not empty where some resource has a fact, for a list of the context and that fact. */}}
{{- define "device-agent.has" -}}
{{- range include "device-agent.reading" (first .) | fromJson }}{{ if has (last $) . }}true{{ end }}{{ end -}}
{{- end -}}

{{/* Not empty where some resource may be portable: by the value, or by that key anywhere in the config. */}}
{{- define "device-agent.portable" -}}
{{- if or .Values.portable (regexMatch `(?i)[{,]"portable":"?\s*(true|yes|on|y)\b` (include "device-agent.config" .)) }}true{{ end -}}
{{- end -}}

{{/* Not empty where the agent sends udev's events into pods, which it finds in the host's /proc. */}}
{{- define "device-agent.sendsUdevEvents" -}}
{{- if and .Values.privileged (include "device-agent.portable" .) }}{{ include "device-agent.has" (list . "live") }}{{ end -}}
{{- end -}}

{{/* Not empty where the agent may move CAN interfaces into pods, which it finds there too. */}}
{{- define "device-agent.movesInterfaces" -}}
{{- if .Values.privileged }}{{ include "device-agent.sees" (list . "/sys") }}{{ end -}}
{{- end -}}

{{/* Not empty where some resource needs the agent to see a folder of the host, for a list of the context and that path. */}}
{{- define "device-agent.sees" -}}
{{- range include "device-agent.config.entries" (first .) | fromJsonArray }}{{ if has (last $) .sees }}true{{ end }}{{ end -}}
{{- end -}}

{{/* A JSON list of {name, onAllNodes, facts, sees, memory, expose}. Entries may share a name. */}}
{{- define "device-agent.config.entries" -}}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml -}}
{{- $domain := include "device-agent.domain" . -}}
{{- $entries := list -}}
{{- range $own := include "device-agent.config.written" . | fromJsonArray -}}
  {{- $keys := dict -}}
  {{- with $own.preset -}}
    {{- if not (hasKey $presets .) -}}
      {{- fail (printf "config: no preset is called %q; choose from %s" . (keys $presets | sortAlpha | join ", ")) -}}
    {{- end -}}
    {{- $keys = get $presets . | deepCopy -}}
  {{- end -}}
  {{- /* Not `merge`, which would keep the preset's value in place of an empty one. */ -}}
  {{- range $key, $value := $own }}{{ $_ := set $keys $key $value }}{{ end -}}
  {{- $name := $keys.name | default $keys.preset | required "config.devices: an entry needs a name" | trim -}}
  {{- $entry := include "device-agent.config.entry" $keys | fromJson -}}
  {{- $_ := set $entry "onAllNodes" (empty $keys.nodes) -}}
  {{- $entries = append $entries (set $entry "name" (contains "/" $name | ternary $name (print $domain "/" $name))) -}}
{{- end -}}
{{- toJson $entries -}}
{{- end -}}

{{/* A JSON list of the entries of `devices`, and then of each enabled preset that they leave some nodes to. */}}
{{- define "device-agent.config.written" -}}
{{- $config := include "device-agent.config" . | fromJson -}}
{{- $json := $config.devices | default list | toJson -}}
{{- /* The agent ignores the case of keys. These are all the keys that the chart reads. */ -}}
{{- range splitList " " "name preset groups probes command expose all live nvidia nodes labels match subsystem mounts path" -}}
  {{- $json = regexReplaceAll (printf `(?i)([{,])"%s":` .) $json (printf `${1}"%s":` .) -}}
{{- end -}}
{{- $written := fromJsonArray $json -}}
{{- $enabled := include "device-agent.config.presets" $config | fromJsonArray -}}
{{- $auto := dict -}}
{{- if has "auto" $enabled -}}
  {{- $auto = .Files.Get "files/auto.yaml" | fromYaml -}}
  {{- range $enabled }}{{ $_ := unset $auto . }}{{ end -}}
  {{- $enabled = concat (without $enabled "auto") (keys $auto | sortAlpha) -}}
{{- end -}}
{{- $left := uniq $enabled -}}
{{- range $written -}}
  {{- $name := .name | default .preset | toString | trim | trimPrefix (print (include "device-agent.domain" $) "/") -}}
  {{- /* With groups of its own, an entry replaces the enabled preset of its name. Without, it amends it. */ -}}
  {{- $amends := and (has $name $enabled) (not .preset) (not (hasKey . "groups")) -}}
  {{- /* An entry that changes nothing for its nodes can only mean to leave the other nodes out. */ -}}
  {{- if not (and .nodes (omit . "name" "preset" "nodes")) }}{{ $left = without $left $name }}{{ end -}}
  {{- if $amends -}}
    {{- $entry := set . "preset" $name -}}
    {{- range $key, $value := dig $name dict $auto }}{{ if not (hasKey $entry $key) }}{{ $_ := set $entry $key $value }}{{ end }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- range $left }}{{ $written = append $written (set (dig . dict $auto) "preset" .) }}{{ end -}}
{{- toJson $written -}}
{{- end -}}

{{/* {facts, sees, memory, expose} as JSON, for the keys of one entry with its preset's. No `expose` counts as "*". */}}
{{- define "device-agent.config.entry" -}}
{{- $true := list "true" "yes" "on" "y" -}}
{{- $facts := list }}{{ $sees := list }}{{ $memory := false }}{{ $probes := .probes }}{{ $expose := .expose -}}
{{- range .groups -}}
  {{- /* A group's own `live` comes before its entry's. */ -}}
  {{- $live := "" -}}
  {{- range list $.live .live -}}
    {{- $word := toString . | trim | lower -}}
    {{- if has $word (append $true "all") }}{{ $live = $word }}{{ end -}}
  {{- end -}}
  {{- if $live }}{{ $facts = append $facts "live" }}{{ end -}}
  {{- /* That is one device whatever matches, so there is nothing to probe. */ -}}
  {{- if eq $live "all" }}{{ $probes = list }}{{ $expose = list }}{{ end -}}
  {{- if eq (toString .nvidia | trim) "memory" }}{{ $memory = true }}{{ end -}}
  {{- /* A pod's own sysfs has only that pod's network interfaces. */ -}}
  {{- range include "device-agent.config.items" .match | fromJsonArray -}}
    {{- if eq (toString .subsystem) "net" }}{{ $sees = append $sees "/sys" }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- range include "device-agent.config.items" .mounts | fromJsonArray -}}
  {{- if eq (toString .path) "/run/dbus/system_bus_socket" }}{{ $sees = append $sees "/run/dbus" }}{{ end -}}
{{- end -}}
{{- range include "device-agent.config.items" $probes | fromJsonArray -}}
  {{- $facts = append $facts (print "probe " (empty .command | ternary .name "command")) -}}
{{- end -}}
{{- if kindIs "map" .nodes }}{{ if .nodes.labels }}{{ $facts = append $facts "nodes.labels" }}{{ end }}{{ end -}}
{{- $rules := list -}}
{{- range kindIs "invalid" $expose | ternary "*" $expose | include "device-agent.config.items" | fromJsonArray -}}
  {{- $all := list -}}
  {{- range include "device-agent.config.items" .all | fromJsonArray }}{{ $all = append $all .name }}{{ end -}}
  {{- $rules = append $rules (dict "name" .name "all" $all) -}}
{{- end -}}
{{- dict "facts" $facts "sees" $sees "memory" $memory "expose" $rules | toJson -}}
{{- end -}}

{{/* A JSON list of mappings, for a list that may be written as its only item. A bare word stands for `name`. */}}
{{- define "device-agent.config.items" -}}
{{- $items := list -}}
{{- range kindIs "slice" . | ternary . (list .) -}}
  {{- if not (kindIs "invalid" .) -}}
    {{- $item := kindIs "map" . | ternary . (dict "name" .) -}}
    {{- /* The agent reads a number as the text in the ConfigMap, where `toString` would give 1.2345678e+07. */ -}}
    {{- $items = append $items (set $item "name" (kindIs "string" $item.name | ternary $item.name (toYaml $item.name))) -}}
  {{- end -}}
{{- end -}}
{{- toJson $items -}}
{{- end -}}
