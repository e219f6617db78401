# Needs the dri preset, `portable` and volumes/jellyfin.yaml. Lands on a node whose GPU can encode H.264.
# In Jellyfin's transcoding settings choose VA-API, and leave its device at /dev/dri/renderD128.
# Add a volume for your media.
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        # Lets that user write to the volume.
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: jellyfin
          image: jellyfin/jellyfin
          env:
            # The image says `all`, which NVIDIA's runtime would answer with every GPU of the node.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          ports:
            - {name: http, containerPort: 8096}
          resources:
            limits:
              devic.es/dri-VAProfileH264High-encode: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: cache, mountPath: /cache}
      volumes:
        - {name: config, persistentVolumeClaim: {claimName: jellyfin}}
        # Jellyfin makes these files again: transcoded streams and resized pictures.
        - {name: cache, emptyDir: {}}
