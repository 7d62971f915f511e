# Label the ingress controller's namespace wince-access=clients, and Prometheus's wince-access=metrics.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-metrics-in
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{ namespaceSelector: { matchLabels: { wince-access: metrics } } }]
      ports: [{ port: 9000 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clients-to-gateway
spec:
  podSelector:
    matchLabels: { app: gateway }
  policyTypes: [Ingress]
  ingress:
    - from: [{ namespaceSelector: { matchLabels: { wince-access: clients } } }]
      ports: [{ port: 8000 }, { port: 50051 }]
---
# Workers decode untrusted files, so they may call only DNS, PostgreSQL or its pooler, and S3.
# Narrow this to your addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: workers-to-storage
spec:
  podSelector:
    matchLabels: { app: worker }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53 }, { port: 5432 }, { port: 6432 }, { port: 443 }, { port: 8333 }]
