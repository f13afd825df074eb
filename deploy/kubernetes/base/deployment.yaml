# The replicas, which only read the store. The rest of their pod is in servers.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: counterflow
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/component: api
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/component: api
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: api
      containers:
        - name: counterflow
          args: [serve, --store, /store]
          volumeMounts:
            - {name: store, mountPath: /store, readOnly: true}
