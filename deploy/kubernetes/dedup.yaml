# Set the image and the pipeline, then apply this file; docs/install.md has more.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dedup
data:
  dedup.yaml: |
    brokers: kafka:9092
    # Every table of a database, each into an output of its own. A new table needs no rollout.
    name: shop
    input-pattern: 'shop\..*'
    output: '{topic}.unique'
    preset: debezium
    window: 7d
    # Each pod keeps warm stores of the others' partitions, and takes them over without a rebuild.
    standby: true
    # Leave the rest of the volume to the pod's own stores.
    standby-disk: 8GiB
    # With this, a pod on a new volume gets its ids back faster; see docs/state-topic.md.
    # state-topic: '{topic}.state'
    memory: 1GiB
    log-format: json
    X:
      # A pod that is back within this time keeps its partitions, which wait for it.
      session.timeout.ms: 45000
---
apiVersion: v1
kind: Service
metadata:
  name: dedup
  labels: {app.kubernetes.io/name: dedup}
spec:
  clusterIP: None
  # A pod that is recovering is not ready, and has metrics worth reading.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: dedup}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dedup
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: dedup}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dedup
spec:
  serviceName: dedup
  replicas: 2
  # Under OrderedReady, a pod that keeps exiting would hold up the rollout of its own fix.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: dedup}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dedup}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      # The links of a service named dedup would be DEDUP_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: dedup}
      containers:
        - name: dedup
          image: registry.example.com/dedup:1.0.0
          args: [run]
          # Variables, unlike flags, also reach `kubectl exec dedup-0 -- dedup status`.
          env:
            - {name: DEDUP_CONFIG, value: /etc/dedup/dedup.yaml}
            - {name: DEDUP_STATE_DIR, value: /var/lib/dedup}
            - {name: DEDUP_LISTEN, value: ":9464"}
            - name: DEDUP_X_GROUP_INSTANCE_ID
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          # For keys such as DEDUP_X_SASL_PASSWORD and AWS_SECRET_ACCESS_KEY.
          envFrom:
            - secretRef: {name: dedup, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          # It passes through a recovery or a broker outage of any length.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # It fails during a recovery or an outage, and passes with a stopped partition.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1280Mi}
            limits: {memory: 1280Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/dedup, readOnly: true}
            - {name: state, mountPath: /var/lib/dedup}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: dedup}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
