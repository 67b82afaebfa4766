package review

import (
	"testing"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestAGatewayThatRestartsTwiceCountsOnce(t *testing.T) {
	m := meshtest.Shop(t).Mesh()
	stage := func(namespace, name string, more ...step.Step) *step.Stage {
		ref := step.Ref{Object: api.Object{Kind: "Deployment", Namespace: namespace, Name: name}}
		return &step.Stage{Steps: append([]step.Step{{Do: step.Move{Ref: ref, Replicas: 2}}}, more...)}
	}
	const gateway = "istio-ingressgateway"
	gate := step.Step{Do: step.Gate{}}
	got := Totals(m, &step.Plan{Stages: []*step.Stage{
		stage(m.IstioNamespace, gateway), stage("shop", "web", gate), stage(m.IstioNamespace, gateway, gate),
	}}, time.Minute)
	if want := (api.Totals{Waves: 1, Workloads: 1, Pods: 4, Gateways: 1, LeastSeconds: 120}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
