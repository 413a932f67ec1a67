# More than 1 needs cluster.nats. 0 stops the servers and keeps their volumes.
replicas: 1

cluster:
  # URLs such as tls://nats:4222. With any, the pods are the nodes of a cluster.
  nats: []
  # Starts the names of its streams and subjects. Releases with one name share their filters.
  name: bloomgate
  # Copies of each stream in NATS.
  streamReplicas: 3
  # Pods that hold each partition of a partitioned filter.
  partitionCopies: 2
  # A user, and a Secret whose key "password" is its password.
  user: ""
  passwordSecret: ""
  # Or a Secret whose key "nats.creds" is a NATS credentials file.
  credsSecret: ""
  # A Secret whose key "ca.crt" verifies the NATS servers.
  caSecret: ""
  # A Secret of the type kubernetes.io/tls, if NATS asks for a client certificate.
  certSecret: ""

image:
  repository: bloomgate
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# The server's TOML file. The chart's flags set the listeners, the data folder, the token file,
# TLS, the cluster and the log format, and win over it.
config: ""
# config: |
#   alertmanager = "http://alertmanager.monitoring:9093"
#   [filters.seen]
#   capacity = 1e8

logFormat: json

tokens:
  # A Secret whose key "tokens" is a token file. Without one, the chart generates tokens.
  existingSecret: ""
  # Also generates "follower-token", an admin token for the filters whose names start with this.
  followerPrefix: ""

# A Secret of the type kubernetes.io/tls. It switches every port to TLS.
tlsSecret: ""

# "[::]" in an IPv6 cluster.
listenHost: 0.0.0.0

service:
  type: ClusterIP
  port: 7420
  annotations: {}

redis:
  enabled: false
  port: 6379

# Threads follow the CPU limit. Filters get three quarters of the memory limit, less 32 MiB.
resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    cpu: 2
    memory: 1Gi

# Three times the filters' memory plus 256 MiB, plus 160 MB for every 1,000 requests a second that
# have an Idempotency-Key. Fixed after the installation.
persistence:
  size: 4Gi
  # Empty for the cluster's default.
  storageClass: ""

# Lists of NetworkPolicy peers. An empty list admits no one.
networkPolicy:
  enabled: true
  clients:
    - podSelector: {}
  # These reach health and metrics, which show filter names, without a token.
  scrapers:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

# Both need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # Used with tlsSecret.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}

# For seed files, and for secrets given as BLOOMGATE_* variables.
extraVolumes: []
extraVolumeMounts: []
extraEnv: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
# Without one, the pods of a cluster prefer different machines.
affinity: {}
priorityClassName: ""
