// Package shop installs examples/shop on a lab, for the demo and the end-to-end tests.
package shop

import "github.com/meshupgrade/kubectl-meshupgrade/test/lab"

// The example's files, relative to the root of the repository.
const (
	Overlay  = "examples/shop/istio.yaml"
	Manifest = "examples/shop/shop.yaml"
)

// Revision is the one that Overlay installs.
const Revision = "1-31-0"

// The namespaces, named for how each chooses its revision.
const (
	ByTag       = "shop"
	ByInjection = "payments"
	ByRevision  = "warehouse"
)

// Install returns the command lines that install the old Istio and the shop, and wait
// for its pods. They run in the root of the repository.
func Install(p *lab.Programs) [][]string {
	commands := [][]string{
		{p.IstioctlOld, "install", "-y", "-f", Overlay},
		{p.IstioctlOld, "tag", "set", "prod", "--revision", Revision},
		{p.Kubectl, "apply", "-f", Manifest},
	}
	for _, namespace := range []string{ByTag, ByInjection, ByRevision} {
		commands = append(commands,
			[]string{
				p.Kubectl, "rollout", "status", "deployment,statefulset,daemonset", "-n", namespace, "--timeout", "5m",
			})
	}
	return commands
}
