apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: counterflow-store
spec:
  accessModes: [ReadWriteMany] # Every replica reads it, on whichever machine.
  resources:
    requests:
      storage: 10Gi
---
# The compiled kernels. The first pod on each kind of CPU compiles them, for all the others.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: counterflow-kernels
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
