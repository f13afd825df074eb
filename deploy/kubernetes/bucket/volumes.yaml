# Only the writer and the job mount the store itself, and they run on one machine.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: counterflow-store
spec:
  accessModes: [ReadWriteOnce]
