# One GPU for each serving and training pod, and host memory for the CUDA libraries.
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: COUNTERFLOW_DEVICE
    value: cuda # Not 'auto', so that a missing GPU is an error and not a slow server.
- op: replace
  path: /spec/template/spec/containers/0/resources/requests/memory
  value: 4Gi
- op: replace
  path: /spec/template/spec/containers/0/resources/limits
  value:
    memory: 8Gi
    nvidia.com/gpu: 1
- op: add
  path: /spec/template/spec/tolerations
  value:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
