apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: counterflow
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: api
