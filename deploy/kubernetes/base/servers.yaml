# What the replicas and the writer share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 75 # 5 s for preStop, and up to 65 s of draining.
      enableServiceLinks: false # Or the Service named counterflow would set COUNTERFLOW_PORT to tcp://ADDRESS:80.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: counterflow
          image: counterflow
          envFrom:
            - configMapRef: {name: counterflow}
          env:
            - name: COUNTERFLOW_API_KEY
              valueFrom:
                secretKeyRef: {name: counterflow, key: api-key}
          ports:
            - name: http
              containerPort: 8000
          resources:
            requests: # docs/how-to/deploy.md says what these have room for.
              cpu: "1"
              memory: 2Gi
            limits: # None on the CPU: throttling would stall the quick requests whenever searches run.
              memory: 3Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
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
            - {name: kernels, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: counterflow-store}
        - name: kernels
          persistentVolumeClaim: {claimName: counterflow-kernels}
        - name: tmp
          emptyDir: {}
