# The defaults that an upgrade with --reuse-values may lack. Written by `make chart`.
restricted: [bluetooth, uinput]
