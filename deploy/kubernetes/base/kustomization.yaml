apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - volumes.yaml
  - publish.yaml
  - deployment.yaml
  - writer.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
configMapGenerator:
  - name: counterflow # Settings for every container of Counterflow. Changing one restarts the servers.
    literals:
      - COUNTERFLOW_DEFAULT_MODEL=
      # - COUNTERFLOW_TRUSTED_FACTORIES=my_models:Net # Even an empty value would replace the image's.
labels:
  - pairs:
      app.kubernetes.io/name: counterflow
    includeSelectors: true
patches:
  - path: servers.yaml
    target:
      kind: Deployment
images:
  - name: counterflow # Add 'newName' with the place that you pushed the image to.
    newTag: 0.3.0
