package xds

import (
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

func TestAmbientsListenersAreNotAGatewaysOwn(t *testing.T) {
	for name, want := range map[string]bool{"0.0.0.0_80": true, "connect_originate": false} {
		config := envoy.NewConfig([]*envoy.Resource{{Type: envoy.Listener, Name: name}})
		if got := listens(mesh.RoleKubeGateway, config); got != want || !listens(mesh.RoleWaypoint, config) {
			t.Errorf("%s: a gateway listens: %t", name, got)
		}
	}
}
