package targets

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestTargetOnOtherLayouts(t *testing.T) {
	const istiod = "istiod-" + meshtest.Old
	running := func(image string) *meshtest.Builder {
		b := meshtest.Shop(t)
		meshtest.Edit(b, snapshot.Deployments, meshtest.IstioNamespace, istiod, func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Image = image
		})
		return b
	}
	three := meshtest.Shop(t).Revision("1-30-0", "1.30.0").Revision(meshtest.New, meshtest.NewVersion)
	for name, test := range map[string]struct {
		cluster                *meshtest.Builder
		to, fromRevision, want string
	}{
		"three revisions":  {three, "1.32.0", "", "--from-revision"},
		"three, one named": {three, "1.32.0", "1-30-0", "{1.30.0 1.32.0 1-30-0 1-32-0}"},
		"a patch":          {meshtest.Shop(t), "1.31.4", "", "{1.31.0 1.31.4 1-31-0 1-31-4}"},
		"in place":         {meshtest.Shop(t), "1.31.0", "", "already runs"},
		"a downgrade":      {meshtest.Shop(t), "1.30.0", "", "is a downgrade"},
		"private hub, distroless": {
			running("hub.example:5000/istio/pilot:1.31.2-distroless"), "1.32.0", "", "{1.31.2 1.32.0",
		},
		"a digest": {running("hub.example:5000/istio/pilot@sha256:01"), "1.32.0", "", "{1.31.0 1.32.0"},
	} {
		t.Run(name, func(t *testing.T) {
			to, err := release.Parse(test.to)
			if err != nil {
				t.Fatal(err)
			}
			target := Target{To: to, FromRevision: test.fromRevision}
			u, err := target.Resolve(test.cluster.Mesh())
			if got := fmt.Sprint(u.Sides(), err); !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
