# One GPU for each serving pod, and host memory for the CUDA libraries.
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
# An old pod gives up its GPU before its successor asks for one, so a rollout needs none to spare.
- op: replace
  path: /spec/strategy/rollingUpdate
  value:
    maxUnavailable: 1
    maxSurge: 0
