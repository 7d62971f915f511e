# Each pod is `wince work` with a TorchServe of its own, on loopback, and one GPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } # There may be no spare GPU for a new pod.
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9000" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      nodeSelector: { pool: gpu }
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      initContainers:
        - name: torchserve # As a sidecar it stops only once the worker has drained. It gets none of the secrets.
          image: wince-torchserve
          restartPolicy: Always
          startupProbe:
            exec: { command: [/opt/wince/torchserve/check.sh, /run/torchserve] }
            timeoutSeconds: 15
            failureThreshold: 30
          livenessProbe:
            exec: { command: [/opt/wince/torchserve/check.sh, /run/torchserve] }
            timeoutSeconds: 15
            periodSeconds: 30
            failureThreshold: 6
          resources:
            requests: { cpu: "4", memory: 12Gi }
            limits: { memory: 24Gi, nvidia.com/gpu: 1 }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: run, mountPath: /run/torchserve }, { name: tmp, mountPath: /tmp }]
      containers:
        - name: worker
          image: wince-gateway
          args: [work]
          envFrom: [{ configMapRef: { name: wince } }, { secretRef: { name: wince } }]
          env: [{ name: WINCE_TORCHSERVE_KEY_FILE, value: /run/torchserve/key_file.json }]
          ports:
            - { name: probes, containerPort: 8001 }
            - { name: metrics, containerPort: 9000 }
          startupProbe: { httpGet: { path: /healthz, port: probes }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: probes }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: probes }, timeoutSeconds: 15 }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: run, mountPath: /run/torchserve, readOnly: true }, { name: data, mountPath: /data }]
      volumes: [{ name: run, emptyDir: {} }, { name: tmp, emptyDir: {} }, { name: data, emptyDir: {} }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker }
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric: { name: wince_queue_depth }
        target: { type: AverageValue, averageValue: "20" }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 600 }
