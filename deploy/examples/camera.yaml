# Needs the video preset, `portable` and volumes/camera.yaml. Records 25 frames, to a new file at each run.
# With the recommended values, allow the namespace first: kubectl label namespace default access.devic.es/video=true
apiVersion: batch/v1
kind: Job
metadata:
  name: camera
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        # Lets that user write to the volume.
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: camera
          # Put an image with Debian's ffmpeg here.
          image: registry.example.com/ffmpeg
          command: [ffmpeg, -f, v4l2, -i, /dev/video0, -frames:v, "25", -c:v, mjpeg, /recordings/$(POD).mkv]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          resources:
            limits:
              devic.es/video: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: recordings, mountPath: /recordings}
      volumes:
        - {name: recordings, persistentVolumeClaim: {claimName: camera}}
