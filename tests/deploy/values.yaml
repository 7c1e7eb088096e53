# Turns on every part of the chart that is off by default.
tls: true
env: { OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector:4318", OTEL_TRACES_SAMPLER_ARG: 0.1 }
extraVolumes: [{ name: tls, secret: { secretName: gateway-tls } }]
extraVolumeMounts: [{ name: tls, mountPath: /run/tls, readOnly: true }]
state: { storageClassName: fast }
networkPolicy:
  adminFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
podMonitor:
  enabled: true
  secretName: scraper
  labels: { release: prometheus }
  tlsConfig: { serverName: mcp.example.com }
