# Needs config/live.yaml and volumes/frigate.yaml. The container sees its Coral at each new address, and no other USB device.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frigate
spec:
  selector:
    matchLabels: {app: frigate}
  # There is one Coral, so the old pod has to go before the new one can start.
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: frigate}
    spec:
      initContainers:
        # Frigate's own first config detects on the CPU. A config that is already there is left as it is.
        - name: first-config
          image: busybox
          command:
            - sh
            - -ec
            - |
              if [ -e config.yml ] || [ -e config.yaml ]; then exit; fi
              cat >config.yml <<END
              version: 0.17-0
              mqtt:
                enabled: false
              detectors:
                coral:
                  type: edgetpu
                  device: usb
              detect:
                enabled: true
              cameras: {}
              END
          workingDir: /config
          volumeMounts:
            - {name: config, mountPath: /config}
      containers:
        - name: frigate
          # Put the image from Frigate's installation guide here, 0.17 or later.
          image: registry.example.com/frigate:stable
          env:
            # The image says `all`, which NVIDIA's runtime would answer with every GPU of the node.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          ports:
            - {name: https, containerPort: 8971}
          resources:
            limits:
              devic.es/coral-usb: 1
          securityContext:
            # On a node with --unfenced, the container could otherwise make a device file for any USB device.
            capabilities: {drop: [MKNOD]}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: frames, mountPath: /dev/shm}
            - {name: media, mountPath: /media/frigate}
      volumes:
        - {name: config, persistentVolumeClaim: {claimName: frigate-config}}
        - {name: media, persistentVolumeClaim: {claimName: frigate-media}}
        - {name: frames, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
