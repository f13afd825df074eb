apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
configMapGenerator:
  - name: counterflow
    behavior: merge
    literals:
      - COUNTERFLOW_DEVICE=cpu # gpu.yaml overrides this for the replicas.
patches:
  # The writer and the job get no GPU. The replicas hold theirs while they wait for a model, so the job might
  # never be given one.
  - path: gpu.yaml
    target:
      kind: Deployment
      name: counterflow
  # Raise these to at most the GPUs that you have. A pod that can get none stalls every rollout.
  - target:
      kind: HorizontalPodAutoscaler
    patch: |-
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 1}
images:
  - name: counterflow # If the base has a 'newName', write that here.
    newTag: 0.3.0-cuda
