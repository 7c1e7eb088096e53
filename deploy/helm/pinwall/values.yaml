# Required: an image with your installation in /etc/pinwall, as deploy/installation/Dockerfile builds it.
# Its pinwall.toml must listen on 0.0.0.0:8765, with [admin] on 0.0.0.0:8766.
image: ""
imagePullSecrets: []

# Required: a Secret with DATABASE_URL and the other variables that pinwall.toml names.
secretName: ""

replicas: 2

# Whether pinwall.toml has [tls], which the probes and Prometheus must then speak.
tls: false

# More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}

# For certificates and ${file:…} secrets.
extraVolumes: []
extraVolumeMounts: []

# Each replica's audit log, checkpoints and signing key. The claims outlive the release.
state:
  size: 10Gi
  storageClassName: ""

resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    # Stdio upstreams count towards it.
    memory: 2Gi

# The shutdown grace, 20 s for calls in flight, and time to flush.
terminationGracePeriodSeconds: 40

networkPolicy:
  enabled: true
  # Who may connect to each port. An empty list is nobody; the kubelet's probes need no entry.
  mcpFrom:
    - podSelector: {}
  adminFrom: []
  # Besides DNS. Narrow these to your upstreams, issuers and database, and add your collector.
  egress:
    - ports:
        - port: 443
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
    - ports:
        - port: 5432

# For the Prometheus Operator. Add Prometheus to networkPolicy.adminFrom too.
podMonitor:
  enabled: false
  # A Secret whose `key` is the API key of a caller with the scope pinwall.metrics.
  secretName: ""
  labels: {}
  tlsConfig: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
