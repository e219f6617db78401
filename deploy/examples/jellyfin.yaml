# Needs the dri preset. Lands on a node whose GPU can encode H.264.
# Set Jellyfin's VA-API device to what `kubectl exec deploy/jellyfin -- printenv DEVICE_DRI_PATH` prints.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jellyfin
spec:
  selector:
    matchLabels: {app: jellyfin}
  # A rolling update would wait for a second slot.
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: jellyfin}
    spec:
      containers:
        - name: jellyfin
          image: jellyfin/jellyfin
          ports:
            - {name: http, containerPort: 8096}
          resources:
            limits:
              devic.es/dri-VAProfileH264High-encode: 1
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        # Use a PersistentVolumeClaim to keep the settings.
        - {name: config, emptyDir: {}}
