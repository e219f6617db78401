# Targets: `slim` is the agent on Debian, and `minimal` the agent with no shell or package manager.
# `intel` adds to slim what the vaapi probe needs for Intel GPUs. `full`, the default, adds Mesa for the others.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python
# pyudev loads libudev at run time. PyYAML needs libyaml where it is compiled here.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 libudev1 libyaml-0-2 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin

FROM python AS build
# Every dependency has a wheel for amd64 and arm64. On arm/v7, msgspec and PyYAML have none and are compiled.
RUN case "$(dpkg --print-architecture)" in amd64 | arm64) ;; *) compiler="gcc python3-dev libyaml-dev" ;; esac \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates python3-venv $compiler \
 && python3 -m venv /opt/device-agent
ENV PATH=/opt/device-agent/bin:$PATH PIP_NO_CACHE_DIR=1
COPY requirements/runtime.txt /src/
RUN pip install --no-compile --no-deps -r /src/runtime.txt
COPY pyproject.toml README.md LICENSE /src/
COPY agent /src/agent
# The root is read-only at run time, so Python would otherwise compile every module at every start.
RUN pip install --no-compile --no-deps /src \
 && pip check \
 && pip uninstall -y pip \
 && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/device-agent/lib

FROM python AS slim
COPY --from=build /opt/device-agent /opt/device-agent
ENV PATH=/opt/device-agent/bin:$PATH
EXPOSE 8080
ENTRYPOINT ["device-agent"]

# Gathers in /minimal what the agent can load: Python, and the shared libraries that its modules name.
FROM slim AS gather
WORKDIR /minimal
RUN mkdir -p etc usr/bin usr/sbin usr/lib usr/lib64 var/lib/dpkg/status.d && mkdir -m 1777 tmp \
 && ln -s usr/bin usr/sbin usr/lib usr/lib64 . \
 && cp -a --parents /opt/device-agent /usr/bin/python3 /usr/bin/python3.* /usr/lib/python3.* /etc/python3.* \
      /etc/os-release /usr/lib/os-release /etc/passwd /etc/group /etc/nsswitch.conf . \
 && for unused in test unittest pydoc_data _pyrepl 'config-*' multiprocessing 'xml*' sqlite3 dbm curses \
      'lib-dynload/_sqlite3.*' 'lib-dynload/_dbm.*' 'lib-dynload/_curses*' 'lib-dynload/readline.*' \
      'lib-dynload/_test*' 'lib-dynload/_codecs_*'; do rm -rf usr/lib/python3.*/$unused; done
# Besides, pyudev asks ldconfig for libudev, and NVML needs the parts of glibc that only older programs link to.
RUN extra=$(ldconfig -p | grep -oE '/.*/lib(udev|dl|pthread|rt|gcc_s)\.so\.[0-9]+$') \
 && needed=$(ldd /usr/bin/python3 $extra $(find . -name '*.so') | grep -oP '^\t(.* => )?\K/(usr/)?lib\S+' | sort -u) \
 && cp -L --parents $(printf '%s\n' $needed $extra /sbin/ldconfig | sort -u | sed -E 's,^(/usr)?,/usr,') . \
 && ldconfig -r .
# Each package that gave a file leaves its licence, and its record for vulnerability scanners.
RUN for package in $(find usr -type f -printf '/%p\n' | xargs realpath | xargs dpkg -S 2>/dev/null \
      | grep -oP '^[^ :]+(?=:)' | sort -u); do \
      dpkg -s "$package" >"var/lib/dpkg/status.d/$package" || exit 1; \
      licence=/usr/share/doc/$package/copyright; \
      [ ! -e "$licence" ] || install -D -m 644 "$licence" ".$licence"; \
    done \
 && cp -a --parents /usr/share/common-licenses .

FROM scratch AS minimal
COPY --from=gather /minimal /
ENV PATH=/opt/device-agent/bin:/usr/sbin:/usr/bin
EXPOSE 8080
ENTRYPOINT ["device-agent"]

FROM slim AS intel
# The probe reports what this image's driver can do, so the default is Intel's full driver, which workloads ship.
# Debian's free build leaves out the closed GPU kernels, and with them some encoders.
ARG INTEL_DRIVER=non-free
RUN case "$INTEL_DRIVER" in \
      free) intel="intel-media-va-driver i965-va-driver" ;; \
      non-free) intel="intel-media-va-driver-non-free i965-va-driver-shaders" \
        && sed -i 's/^Components: main$/& non-free/' /etc/apt/sources.list.d/debian.sources ;; \
      *) echo "INTEL_DRIVER is '$INTEL_DRIVER': expected free or non-free" >&2 && exit 1 ;; \
    esac \
 && if [ "$(dpkg --print-architecture)" != amd64 ]; then intel=; fi \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends vainfo $intel \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin

FROM intel AS full
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends mesa-va-drivers \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
# Mesa has nowhere to write its cache.
ENV MESA_SHADER_CACHE_DISABLE=true
