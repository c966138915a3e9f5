# A base for your overlay. docs/operations.md says what to put in that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
  - worker.yaml
  - evaluator.yaml
  - dashboard.yaml
