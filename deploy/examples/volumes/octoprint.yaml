# Keeps OctoPrint's settings, plugins and uploads. `kubectl delete` of this file deletes them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: octoprint
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
