apiVersion: apps/v1
kind: Deployment
metadata:
  name: flowmill-worker
spec:
  replicas: 3
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: flowmill-worker}
  template:
    metadata:
      labels: {app: flowmill-worker}
    spec:
      terminationGracePeriodSeconds: 100  # FLOWMILL_DRAIN_SECONDS, and time to hand over
      automountServiceAccountToken: false
      enableServiceLinks: false  # or a service named flowmill would set FLOWMILL_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: flowmill-worker}
      containers:
        - name: worker
          image: flowmill
          args: [worker]
          envFrom:
            - configMapRef: {name: flowmill}
            - secretRef: {name: flowmill}
          # No probe: a worker has no port, exits if it cannot start, and loses its runs to others if it hangs.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/lib/flowmill}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flowmill-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: flowmill-worker}
