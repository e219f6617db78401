# Needs the sound preset, and `portable`. Plays on ALSA's default card, which is the one that the pod was given.
# With the recommended values, allow the namespace first: kubectl label namespace default access.devic.es/sound=true
apiVersion: batch/v1
kind: Job
metadata:
  name: sound
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sound
          # Put an image with Debian's alsa-utils here.
          image: registry.example.com/alsa-utils
          command: [aplay, /usr/share/sounds/alsa/Front_Center.wav]
          resources:
            limits:
              devic.es/sound: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
