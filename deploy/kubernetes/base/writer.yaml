# The one server that takes changes to nodes. The rest of its pod is in servers.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: counterflow-writer
spec:
  replicas: 1
  strategy:
    type: Recreate # A second writer does not start while the first holds the store's lock.
  selector:
    matchLabels:
      app.kubernetes.io/component: writer
  template:
    metadata:
      labels:
        app.kubernetes.io/component: writer
    spec:
      containers:
        - name: counterflow
          args: [serve, --store, /store, --writable]
          volumeMounts:
            - {name: store, mountPath: /store} # Its journal is there too, and so outlives the pod.
---
apiVersion: v1
kind: Service
metadata:
  name: counterflow-writer
spec:
  selector:
    app.kubernetes.io/component: writer
  ports:
    - name: http
      port: 80
      targetPort: http
