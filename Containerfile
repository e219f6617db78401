# Targets: `slim` is the agent alone. `full`, the default, adds what the vaapi probe needs.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python
# pyudev loads libudev at run time. PyYAML needs libyaml where it is compiled here.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 libudev1 libyaml-0-2 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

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

FROM slim AS full
# The probe reports what this image's driver can do. Debian's free Intel drivers leave out the closed GPU kernels,
# and with them some encoders, so choose non-free if your workloads' images use the full driver.
ARG INTEL_DRIVER=free
RUN case "$INTEL_DRIVER" in \
      free) intel="intel-media-va-driver i965-va-driver" ;; \
      non-free) intel="intel-media-va-driver-non-free i965-va-driver-shaders" \
        && sed -i 's/^Components: main$/& non-free/' /etc/apt/sources.list.d/debian.sources ;; \
      *) echo "INTEL_DRIVER is '$INTEL_DRIVER': expected free or non-free" >&2 && exit 1 ;; \
    esac \
 && if [ "$(dpkg --print-architecture)" != amd64 ]; then intel=; fi \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends vainfo mesa-va-drivers $intel \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
# Mesa has nowhere to write its cache.
ENV MESA_SHADER_CACHE_DISABLE=true
