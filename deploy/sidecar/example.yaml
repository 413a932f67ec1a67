# An app with bloomgate as a native sidecar (Kubernetes 1.29 or later). See docs/kubernetes.md.
# "blocklist" comes from a release of the chart named bloomgate, in the same namespace, that was
# installed with --set tokens.followerPrefix=blocklist.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-bloomgate
data:
  bloomgate.toml: |
    # A mistyped name is an error, not a new and empty filter.
    no_auto_create = true

    # A read-only copy of the central server's filter.
    [filters.blocklist]
    follow = "http://bloomgate:7420/v1/filters/blocklist"
    follow_token_file = "/run/secrets/central/follower-token"
    follow_interval = "30s"
    max_staleness = "15m"

    # Each pod has a set of its own: no other pod sees these keys, and they go with the pod.
    [filters.recent]
    capacity = 1e6
    window = "1h"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: app
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # Every container gets this group, which may use the socket.
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: bloomgate
          image: bloomgate:latest
          imagePullPolicy: IfNotPresent
          # Makes it a sidecar, which starts before the app and stops after it.
          restartPolicy: Always
          args:
            - serve
            - --config=/etc/bloomgate/bloomgate.toml
            - --data-dir=/var/lib/bloomgate/data
            # Only this pod reaches the data, so the app needs no token. Either listener is enough.
            - --listen=127.0.0.1:7420
            - --listen=unix:/run/bloomgate/http.sock
            # The kubelet and Prometheus come to the pod's address, not to loopback.
            - --ops-listen=0.0.0.0:7421
            - --log-format=json
          ports:
            - {name: bloomgate-ops, containerPort: 7421}
          # Holds the app back until the filters are loaded and fetched, for up to ten minutes.
          startupProbe:
            httpGet: {path: /readyz, port: 7421}
            periodSeconds: 1
            failureThreshold: 600
          # Takes the pod out of its Services while the copy is older than max_staleness.
          readinessProbe:
            httpGet: {path: /readyz, port: 7421}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: 7421}
            timeoutSeconds: 5
            failureThreshold: 6
          # Threads and the memory budget follow these limits. A refresh holds two copies at once.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 1, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: bloomgate-data, mountPath: /var/lib/bloomgate}
            - {name: bloomgate-socket, mountPath: /run/bloomgate}
            - {name: bloomgate-config, mountPath: /etc/bloomgate, readOnly: true}
            - {name: bloomgate-token, mountPath: /run/secrets/central, readOnly: true}
      containers:
        - name: app
          image: your-app:latest
          env:
            - {name: BLOOMGATE_URL, value: "unix:/run/bloomgate/http.sock"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: bloomgate-socket, mountPath: /run/bloomgate}
      volumes:
        - name: bloomgate-data
          emptyDir: {}
        - name: bloomgate-socket
          emptyDir: {}
        - name: bloomgate-config
          configMap:
            name: app-bloomgate
        - name: bloomgate-token
          secret:
            secretName: bloomgate
            defaultMode: 0440
            items:
              - {key: follower-token, path: follower-token}
