apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: gpu.yaml
    target:
      kind: Deployment|Job
images:
  - name: counterflow # If the base has a 'newName', write that here.
    newTag: 0.1.0-cuda
