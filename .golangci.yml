version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - lll
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        istio-is-a-program:
          deny:
            - pkg: istio.io/istio
              desc: run istioctl as a program, and take types from istio.io/api
        only-report-renders:
          files: [$all, "!**/pkg/internal/ui/report/**"]
          deny:
            - { pkg: github.com/olekukonko/tablewriter, desc: &renders only ui/report renders }
            - { pkg: github.com/fatih/color, desc: *renders }
        decisions-are-pure:
          files: ["**/pkg/api/**", "**/pkg/internal/{text,model,judge,decide}/**", "**/pkg/internal/ui/{export,words}/**", "!$test"]
          deny:
            - { pkg: k8s.io/client-go, desc: &pure a pure package takes values and returns values }
            - { pkg: k8s.io/cli-runtime, desc: *pure }
            - { pkg: google.golang.org/grpc, desc: *pure }
            - { pkg: net/http, desc: *pure }
            - { pkg: os, desc: *pure }
        # A folder imports only those above it in docs/architecture.md. Each rule names who may not import one.
        above-model:
          files: ["**/pkg/internal/text/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model, desc: &up imports point up }]
        above-judge:
          files: ["**/pkg/internal/{text,model}/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge, desc: *up }]
        above-decide:
          files: ["**/pkg/internal/{text,model,judge}/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide, desc: *up }]
        above-run:
          files: ["**/pkg/internal/{text,model,judge,decide}/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run, desc: *up }]
        above-live:
          files: ["**/pkg/internal/{text,model,judge,decide,run}/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live, desc: *up }]
        above-app:
          files: ["**/pkg/internal/{text,model,judge,decide,run,live}/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app, desc: *up }]
        above-ui:
          files: ["**/pkg/internal/{text,model,judge,decide,run,live,app}/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui, desc: *up }]
        sim-is-for-tests:
          files: ["**/pkg/**", "**/cmd/**", "!**/pkg/internal/sim/**", "!$test"]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim, desc: only tests use the simulation }]
        report-sees-only-documents:
          files: ["**/pkg/internal/ui/report/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress
            - github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export
            - github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal, desc: &documents render only what -o json can say too }]
        export-sees-only-documents:
          files: ["**/pkg/internal/ui/{export,words}/**", "!$test"]
          list-mode: lax
          allow: [github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words]
          deny: [{ pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal, desc: *documents }]
    errcheck:
      # A command has nowhere to report that its own terminal is gone.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: dot-imports
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    staticcheck:
      # Messages start with Istio, Helm or a Kubernetes kind, and may end in a sentence that gives the fix.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1020, -ST1021, -ST1022, -QF1001, -QF1008]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/meshupgrade/kubectl-meshupgrade]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
