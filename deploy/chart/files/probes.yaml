# The probes that open devices. Written by `make chart`.
privileged: [vaapi, v4l2, nvidia]
