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
      terminationGracePeriodSeconds: 75 # 5 s for preStop, and up to 65 s of draining.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: api
      containers:
        - name: counterflow
          image: counterflow
          args: [serve, --store, /store]
          env:
            - name: COUNTERFLOW_API_KEY
              valueFrom:
                secretKeyRef:
                  name: counterflow
                  key: api-key
          ports:
            - name: http
              containerPort: 8000
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits: # None on the CPU: throttling would stall the quick requests whenever searches run.
              memory: 2Gi
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop: # The Service goes on sending for a moment after a pod is told to stop.
              sleep: {seconds: 5} # Kubernetes 1.30 or newer.
          volumeMounts:
            - name: store
              mountPath: /store
              readOnly: true
            - name: tmp
              mountPath: /tmp
