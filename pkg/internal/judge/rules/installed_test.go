package rules

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestAnOverlayDoesNotClearABlockerOfTheInstalledRevision(t *testing.T) {
	flagOnInNew := func(b builder) {
		meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+newRev, func(d *appsv1.Deployment) {
			istiod := &d.Spec.Template.Spec.Containers[0]
			istiod.Env = append(istiod.Env, corev1.EnvVar{Name: httpRouteAuth, Value: "true"})
		})
	}
	flagOff := "spec: {values: {pilot: {env: {" + httpRouteAuth + ": false}}}}"
	in := fires("", "", "", onOldRBACName, flagOnInNew).overlaid(flagOff).installed().input(t)
	for installed, want := range map[bool]api.Severity{false: note, true: blocker} {
		in.Installed = installed
		if found := findingsOf(Run(in), "gateway-rbac-filter-renamed"); len(found) != 1 || found[0].Severity != want {
			t.Errorf("with Installed %t: want a %s, got %+v", installed, want, found)
		}
	}
}

func TestNoOverlaySwaysTheJudgementOfAnInstalledRevision(t *testing.T) {
	for _, rule := range all() {
		for _, c := range ruleCases[rule.ID] {
			if c.overlay == "" {
				continue
			}
			t.Run(rule.ID+"/"+c.name, func(t *testing.T) {
				in := c.crossing(rule).installed().input(t)
				in.Installed = true
				withOverlay := Run(in)
				in.Overlay = nil
				if diff := cmp.Diff(Run(in), withOverlay); diff != "" {
					t.Errorf("(-without +with the overlay):\n%s", diff)
				}
			})
		}
	}
}

func TestTheOverlayIsJudgedUntilTheRevisionIsThere(t *testing.T) {
	in := scenario{overlay: "spec: {tag: 1.31.0}"}.input(t)
	in.Installed = true
	if report := Run(in); len(findingsOf(report, "overlay-tag-pinned")) != 1 {
		t.Errorf("got %+v", report.Findings)
	}
}

// Revisions keep their install values only from 1.26 on, and no overlay can make up for that after the install.
func TestAnInstalledRevisionLeavesNothingUnseen(t *testing.T) {
	for minor := 16; minor <= 32; minor++ {
		in := scenario{overlay: "spec: {}"}.crossing(precheck.Rule{Minor: minor}).installed().input(t)
		in.Installed = true
		if unseen := findingsOf(Run(in), "not-seen"); len(unseen) > 0 {
			t.Errorf("1.%d: %+v", minor, unseen)
		}
	}
}
