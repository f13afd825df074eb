apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: counterflow-store
spec:
  accessModes: [ReadWriteMany] # Every replica reads it, on whichever machine.
  resources:
    requests:
      storage: 10Gi
