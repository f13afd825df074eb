apiVersion: batch/v1
kind: Job
metadata:
  name: counterflow-train
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 300 # A Job cannot be changed, so it must be gone before the next is applied.
  template:
    metadata:
      labels:
        app.kubernetes.io/component: train
    spec:
      restartPolicy: Never
      containers:
        - name: counterflow
          image: counterflow
          args: [demo, --no-serve, --store, /store]
          env:
            - name: OMP_NUM_THREADS # PyTorch would start a thread for each of the machine's cores.
              value: "2"
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              memory: 4Gi
          volumeMounts:
            - name: store
              mountPath: /store
            - name: tmp
              mountPath: /tmp
