# Keeps Frigate's settings, database and recordings. `kubectl delete` of this file deletes them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: frigate-config
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: frigate-media
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
