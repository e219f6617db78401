# A tag such as v1.2.3 publishes to the registry and the releases of whichever repository this is.
name: release
on:
  push:
    tags: ["v[0-9]*"]
concurrency: release
permissions: {}

jobs:
  push:
    runs-on: ubuntu-24.04
    # The ARM images are built under emulation.
    timeout-minutes: 180
    permissions: {contents: read, packages: write}
    defaults:
      run: {shell: "bash -leo pipefail {0}"}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      # This Python is built for an old glibc. With the runner's own, the binary would not start on Debian 12.
      - uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: release
          create-args: python=3.13 kubernetes-helm syft
          condarc: "channels: [conda-forge]"
      - run: sudo apt-get update && sudo apt-get install -y buildah skopeo qemu-user-static
      - name: make release
        env:
          TOKEN: ${{ github.token }}
        run: |
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          unset TOKEN
          make release REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" \
            DOWNLOADS="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v6
        with: {name: dist, path: dist/, if-no-files-found: error}

  # A job of its own can be run again, once the version is in the registry.
  attach:
    needs: push
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v7
        with: {name: dist, path: dist}
      - name: Attach the files to the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          files=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME
          chart=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts/device-agent
          cat >notes.md <<END
          Install with either command:

              kubectl apply -f $files/install.yaml
              helm install device-agent $chart --version ${GITHUB_REF_NAME#v} -f $files/values.yaml --timeout 15m

          The wheel gives \`kubectl devices\`. On Linux amd64, so does krew:

              kubectl krew install --manifest-url $files/devices.yaml
          END
          # A tag that was made on the releases page has its release already.
          if gh release view "$GITHUB_REF_NAME" >/dev/null; then
            gh release upload "$GITHUB_REF_NAME" dist/* --clobber
          else
            gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file notes.md
          fi
