# docs/operations/deployment.md says what to fill in, and which secret to make.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wince
resources: [namespace.yaml, gateway.yaml, worker.yaml, network-policy.yaml]
images:
  - { name: wince-gateway, newName: registry.example/wince-gateway, newTag: 0.3.0 }
  - { name: wince-torchserve, newName: registry.example/wince-torchserve, newTag: 0.3.0 }
configMapGenerator:
  - name: wince
    literals:
      - WINCE_S3_BUCKET=wince
      - AWS_DEFAULT_REGION=us-east-1
      - WINCE_METRICS_PORT=9000
      - WINCE_PHOTOS_AT_ONCE=8
      - WINCE_CLIPS_AT_ONCE=8
