apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: gpu.yaml
    target:
      kind: Deployment
  # The job gets no GPU. Serving pods hold theirs while they wait for a model, so it might never be given one.
  - target:
      kind: Job
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: COUNTERFLOW_DEVICE, value: cpu}
  # Raise these to at most the GPUs that you have. A pod that can get none stalls every rollout.
  - target:
      kind: HorizontalPodAutoscaler
    patch: |-
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 1}
images:
  - name: counterflow # If the base has a 'newName', write that here.
    newTag: 0.3.0-cuda
