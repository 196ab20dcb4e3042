apiVersion: apps/v1
kind: Deployment
metadata:
  name: flowmill-server
spec:
  replicas: 2
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: flowmill-server}
  template:
    metadata:
      labels: {app: flowmill-server}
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
            matchLabels: {app: flowmill-server}
      containers:
        - name: server
          image: flowmill
          args: [serve, --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: flowmill}
            - secretRef: {name: flowmill}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /api/health, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:  # not /api/ready, since a restart does not bring the store back
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /api/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:  # until the ingress has stopped sending requests
              exec: {command: [sleep, "5"]}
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
  name: flowmill-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: flowmill-server}
