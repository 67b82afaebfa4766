// Only for the schema of plugins.yaml. go mod tidy would drop the requirement.
module github.com/meshupgrade/kubectl-meshupgrade/test/tools/k9s

go 1.26.0

require github.com/derailed/k9s v0.50.16
