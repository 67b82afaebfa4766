name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: "~> v2"
          args: release --clean
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
      - name: Attach the krew manifest
        run: gh release upload "$GITHUB_REF_NAME" dist/krew/meshupgrade.yaml
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
      - if: vars.KREW_INDEX == 'true'
        uses: rajatjindal/krew-release-bot@v0.0.47
        with:
          krew_template_file: krew/meshupgrade.yaml
