{{- define "pinwall.selector" -}}
app.kubernetes.io/name: pinwall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pinwall.labels" -}}
{{ include "pinwall.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
