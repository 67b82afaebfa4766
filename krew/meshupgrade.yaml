apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: meshupgrade
spec:
  version: {{ .TagName }}
  homepage: https://github.com/meshupgrade/kubectl-meshupgrade
  shortDescription: Upgrade Istio by canary revision, with a way back
  description: |
    Says what an Istio upgrade would break before anything moves, shows every
    write, and moves workloads in gated waves. Until the last step, one
    command goes back.
  caveats: |
    Start with: kubectl meshupgrade guide
    For tab completion, see: kubectl meshupgrade completion --help
  platforms:
  - selector:
      matchLabels: {os: linux, arch: amd64}
    {{ addURIAndSha "https://github.com/meshupgrade/kubectl-meshupgrade/releases/download/{{ .TagName }}/kubectl-meshupgrade_{{ .TagName }}_linux_amd64.tar.gz" .TagName }}
    bin: kubectl-meshupgrade
  - selector:
      matchLabels: {os: linux, arch: arm64}
    {{ addURIAndSha "https://github.com/meshupgrade/kubectl-meshupgrade/releases/download/{{ .TagName }}/kubectl-meshupgrade_{{ .TagName }}_linux_arm64.tar.gz" .TagName }}
    bin: kubectl-meshupgrade
  - selector:
      matchLabels: {os: darwin, arch: amd64}
    {{ addURIAndSha "https://github.com/meshupgrade/kubectl-meshupgrade/releases/download/{{ .TagName }}/kubectl-meshupgrade_{{ .TagName }}_darwin_amd64.tar.gz" .TagName }}
    bin: kubectl-meshupgrade
  - selector:
      matchLabels: {os: darwin, arch: arm64}
    {{ addURIAndSha "https://github.com/meshupgrade/kubectl-meshupgrade/releases/download/{{ .TagName }}/kubectl-meshupgrade_{{ .TagName }}_darwin_arm64.tar.gz" .TagName }}
    bin: kubectl-meshupgrade
  - selector:
      matchLabels: {os: windows, arch: amd64}
    {{ addURIAndSha "https://github.com/meshupgrade/kubectl-meshupgrade/releases/download/{{ .TagName }}/kubectl-meshupgrade_{{ .TagName }}_windows_amd64.zip" .TagName }}
    bin: kubectl-meshupgrade.exe
  - selector:
      matchLabels: {os: windows, arch: arm64}
    {{ addURIAndSha "https://github.com/meshupgrade/kubectl-meshupgrade/releases/download/{{ .TagName }}/kubectl-meshupgrade_{{ .TagName }}_windows_arm64.zip" .TagName }}
    bin: kubectl-meshupgrade.exe
