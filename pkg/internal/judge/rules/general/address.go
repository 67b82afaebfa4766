package general

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var addressRules = []precheck.Rule{
	{
		ID: "old-istiod-address", Severity: api.SeverityWarning, Source: "https://github.com/istio/istio/issues/48847",
		Summary: "These name the old istiod by its address, so they keep leading to it after the move, and finalize " +
			"will refuse to remove it.",
		Fix: "Remove the setting, or point it at the new revision once that runs. " +
			"Then restart the proxies that had it.",
		Match: oldIstiodAddress,
	},
}

func oldIstiodAddress(c *precheck.Check) {
	from, m := c.FromIfSeen(), c.MeshAsRead()
	// All revisions of a remote cluster share one address.
	if from == nil || from.Remote() || from.Name == c.ToRevision {
		return
	}
	report := func(object api.Object, address mesh.Address) {
		c.Report(precheck.Hit{Objects: []api.Object{object}, Summary: fmt.Sprintf(
			"Their %s, which leads to revision %s even after the move. finalize refuses while it does.",
			address, from.Name)})
	}
	c.Meshed()
	c.Sees(append(mesh.CallerResources(), snapshot.Services.Resource, snapshot.ConfigMaps.Resource)...)
	for _, caller := range m.Callers(from.Name) {
		if !caller.Derived {
			report(caller.Object, caller.Address)
		}
	}

	planned := c.Planned()
	if planned.Overlay != nil {
		root, _ := planned.Overlay.Get()
		for _, address := range m.Naming(from.Name, c.IstioNamespace, mesh.AddressesIn("", root)) {
			report(planned.Ref(), address)
		}
		return
	}
	stored := func(configMap *corev1.ConfigMap, addresses []mesh.Address) {
		for _, address := range m.Naming(from.Name, c.IstioNamespace, addresses) {
			if planned.Revision != from || !renewedByCanary(from, address.Setting) {
				report(snapshot.ConfigMaps.Ref(configMap), address)
			}
		}
	}
	meshConfig, values := planned.Revision.StoredAddresses()
	stored(planned.Revision.MeshConfigMap, meshConfig)
	stored(planned.Revision.InjectorConfigMap, values)
}

// renewedByCanary reports whether a setting gets the new revision's address when the old one's are carried over.
func renewedByCanary(from *mesh.Revision, setting string) bool {
	return setting == "defaultConfig.discoveryAddress" || from.Installer == mesh.InstallerHelm &&
		slices.ContainsFunc(settings.AddressPaths(), func(path []string) bool {
			return strings.Join(path, ".") == setting
		})
}
