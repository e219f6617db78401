# Needs `printer` from deploy/values/recipes.yaml, `portable` and volumes/octoprint.yaml. The pod starts while the printer is
# off, and finds it at /dev/printer/tty once it is on. In OctoPrint's settings, add that path under "Additional serial ports".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: octoprint
spec:
  selector:
    matchLabels: {app: octoprint}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: octoprint}
    spec:
      # Every node that has this config offers devic.es/printer, with a printer or without. Unless `nodes` in the
      # config narrows it to one node, add a nodeSelector here.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        # Lets that user write to the volume.
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # A Service named octoprint would set OCTOPRINT_PORT to a URL, which OctoPrint refuses as its port.
      enableServiceLinks: false
      containers:
        - name: octoprint
          # The default image starts as root. This one has no webcam streamer.
          image: octoprint/octoprint:minimal
          # The image has OctoPrint in pip's user folder, below /octoprint. This moves that folder to the volume, so that
          # plugins outlast the pod, and keeps the image's on Python's path.
          command:
            - sh
            - -ec
            - |
              export PYTHONPATH="$(python -m site --user-site)" PYTHONUSERBASE=/octoprint/octoprint/pip
              exec octoprint --basedir /octoprint/octoprint serve
          ports:
            - {name: http, containerPort: 5000}
          resources:
            limits:
              devic.es/printer: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /octoprint/octoprint}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: octoprint}}
