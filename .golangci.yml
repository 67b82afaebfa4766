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
          files:
            - $all
            - "!**/pkg/internal/report/**"
          deny:
            - pkg: github.com/olekukonko/tablewriter
              desc: only pkg/internal/report renders
            - pkg: github.com/fatih/color
              desc: only pkg/internal/report renders
        # Imports point up the table in docs/architecture.md, never down.
        decisions-are-pure:
          files:
            - "**/pkg/api/**"
            - "**/pkg/internal/{release,textfile,progress,overlay,proxyconfig,mesh,precheck,proxydiff,plan}/**"
            - "**/pkg/internal/snapshot/*.go"
            - "!$test"
          deny:
            - { pkg: k8s.io/client-go, desc: &pure a pure package takes values and returns values }
            - { pkg: k8s.io/cli-runtime, desc: *pure }
            - { pkg: google.golang.org/grpc, desc: *pure }
            - { pkg: net/http, desc: *pure }
            - { pkg: os, desc: *pure }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/snapshot/file, desc: *pure }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/cluster, desc: *pure }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/journal, desc: *pure }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/installer, desc: *pure }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/health, desc: *pure }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/xds, desc: *pure }
        only-workflow-executes:
          files: [$all, "!**/pkg/internal/workflow/**", "!$test"]
          deny:
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute, desc: only the workflow runs plans }
        only-front-ends-command-and-print:
          files: [$all, "!**/pkg/cmd/**", "!**/pkg/internal/guide/**", "!$test"]
          deny:
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/workflow, desc: &front only cmd and guide start workflows and print }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/report, desc: *front }
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/guide, desc: *front }
        report-sees-only-documents:
          files: ["**/pkg/internal/report/**", "!$test"]
          list-mode: lax
          allow: [github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/progress]
          deny:
            - { pkg: github.com/meshupgrade/kubectl-meshupgrade/pkg/internal, desc: render only what -o json can say too }
    errcheck:
      # A command has nowhere to report that its own terminal is gone.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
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
