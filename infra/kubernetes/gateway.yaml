apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: { app: gateway }
  template:
    metadata:
      labels: { app: gateway }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9000" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A service named wince would set WINCE_PORT.
      terminationGracePeriodSeconds: 35
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: gateway
          image: wince-gateway
          args: [serve, --no-work]
          envFrom: [{ configMapRef: { name: wince } }, { secretRef: { name: wince } }]
          ports:
            - { name: rest, containerPort: 8000 }
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9000 }
          # An outage hits every gateway at once. They stay in the service then, to answer with 503 and Retry-After.
          startupProbe: { httpGet: { path: /readyz, port: rest }, timeoutSeconds: 15, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: rest }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /healthz, port: rest }, timeoutSeconds: 5 }
          lifecycle:
            preStop: { sleep: { seconds: 5 } } # The load balancer deregisters the pod before the drain begins.
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: data, mountPath: /data }, { name: tmp, mountPath: /tmp }]
      volumes: [{ name: data, emptyDir: {} }, { name: tmp, emptyDir: {} }]
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app: gateway }
  ports:
    - { name: rest, port: 8000 }
    - { name: grpc, port: 50051, appProtocol: kubernetes.io/h2c }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: gateway }
