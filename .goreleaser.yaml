version: 2
project_name: kubectl-meshupgrade

builds:
  - main: ./cmd/kubectl-meshupgrade
    binary: kubectl-meshupgrade
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/meshupgrade/kubectl-meshupgrade/pkg/cmd.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  # Flat, because the generated krew manifest cannot pick files out of a folder.
  - name_template: "{{ .ProjectName }}_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, plugins.yaml]

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ .Version }}-snapshot"

release:
  github: {owner: meshupgrade, name: kubectl-meshupgrade}
  prerelease: auto

# Only written, to dist/krew. krew/README.md says how the plugin gets into an index.
krews:
  - name: meshupgrade
    skip_upload: true
    repository: {owner: meshupgrade, name: krew-index}
    url_template: https://github.com/meshupgrade/kubectl-meshupgrade/releases/download/v{{ .Version }}/{{ .ArtifactName }}
    homepage: https://github.com/meshupgrade/kubectl-meshupgrade
    short_description: Upgrade Istio by canary revision, with a way back
    description: |
      Says what an Istio upgrade would break before anything moves, shows every
      write, and moves workloads in gated waves. Until the last step, one
      command goes back.
    caveats: |
      Start with: kubectl meshupgrade guide
      For tab completion, see: kubectl meshupgrade completion --help
