apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "pinwall.labels" . | nindent 4 }}
spec:
  selector: {{- include "pinwall.selector" . | nindent 4 }}
  ports:
    - name: mcp
      port: 8765
      targetPort: mcp
---
# Apart, so that exposing MCP never exposes the admin listener.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  labels: {{- include "pinwall.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "pinwall.selector" . | nindent 4 }}
  ports:
    - name: admin
      port: 8766
      targetPort: admin
