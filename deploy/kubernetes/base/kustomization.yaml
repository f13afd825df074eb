apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - store.yaml
  - job.yaml
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
labels:
  - pairs:
      app.kubernetes.io/name: counterflow
    includeSelectors: true
patches:
  - path: pods.yaml
    target:
      kind: Deployment|Job
images:
  - name: counterflow # Add 'newName' with the place that you pushed the image to.
    newTag: 0.3.0
