{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "pinwall.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "pinwall.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would admit everyone, so it is left out. */}}
  {{- $ingress := list }}
  {{- range $port, $from := dict "mcp" .Values.networkPolicy.mcpFrom "admin" .Values.networkPolicy.adminFrom }}
  {{- if $from }}
  {{- $ingress = append $ingress (dict "from" $from "ports" (list (dict "port" $port))) }}
  {{- end }}
  {{- end }}
  ingress: {{- toYaml $ingress | nindent 4 }}
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
