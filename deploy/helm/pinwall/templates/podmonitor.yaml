{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "pinwall.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Makes the job `pinwall`, which the alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "pinwall.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      scheme: {{ ternary "https" "http" .Values.tls }}
      {{- with .Values.podMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      authorization:
        credentials:
          name: {{ required "set `podMonitor.secretName` to a Secret that holds an API key" .Values.podMonitor.secretName | quote }}
          key: key
{{- end }}
