# Needs config/live.yaml. The pod starts while the printer is off, and finds it at /dev/printer/tty once it is on.
# In OctoPrint's settings, add that path under "Additional serial ports".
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
        # The port's group on the host: dialout on Debian.
        supplementalGroups: [20]
      containers:
        - name: octoprint
          # Put the image from OctoPrint's installation guide here.
          image: registry.example.com/octoprint:stable
          ports:
            - {name: http, containerPort: 80}
          resources:
            limits:
              devic.es/printer: 1
          securityContext:
            # With it, the container could make a node for any USB serial port of the host.
            capabilities: {drop: [MKNOD]}
          volumeMounts:
            - {name: data, mountPath: /octoprint}
      volumes:
        # Use a PersistentVolumeClaim to keep the settings.
        - {name: data, emptyDir: {}}
