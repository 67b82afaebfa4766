package report

import (
	"fmt"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

var (
	noon    = time.Date(2026, 9, 1, 12, 0, 0, 0, time.UTC)
	upgrade = api.Upgrade{From: "1.31.0", To: "1.32.0", FromRevision: "1-31-0", ToRevision: "1-32-0"}
)

func deployments(n int) []api.Object {
	var objects []api.Object
	for i := range n {
		objects = append(objects, api.Object{Kind: "Deployment", Namespace: "shop", Name: fmt.Sprintf("web-%03d", i)})
	}
	return objects
}

func sampleStatus(extraNamespaces int) *api.StatusReport {
	r := &api.StatusReport{
		TypeMeta: api.Type("StatusReport"), Cluster: "prod-eu", Kubernetes: "1.35", IstioNamespace: "istio-system",
		Phase: api.PhaseCanary, Upgrade: upgrade,
		Revisions: []api.RevisionStatus{
			{Name: "1-30-2", Proxies: 1},
			{
				Name: "1-31-0", Installed: true, Version: "1.31.0", Installer: "istioctl", Ready: 2, Replicas: 2,
				Tags: []string{"default", "stable"}, Proxies: 9,
			},
			{
				Name: "1-32-0", Installed: true, Version: "1.32.0", Installer: "istioctl", Ready: 1, Replicas: 2,
				Proxies: 2,
			},
		},
		Tags: []api.TagStatus{
			{Name: "default", Revision: "1-31-0", Namespaces: 1},
			{Name: "stable", Revision: "1-31-0", Namespaces: extraNamespaces},
		},
		Namespaces: []api.NamespaceStatus{
			{Name: "batch", Proxies: map[string]int{"1-30-2": 1}},
			{
				Name: "payments", Labels: []string{"istio-injection=enabled"}, Revision: "1-31-0",
				Proxies: map[string]int{"1-31-0": 6},
			},
			{
				Name: "shop", Labels: []string{"istio.io/rev=1-32-0"}, Revision: "1-32-0",
				Proxies: map[string]int{"1-31-0": 1, "1-32-0": 2},
			},
		},
		Gateways: []api.GatewayStatus{{
			Object: api.Object{Kind: "Deployment", Namespace: "istio-system", Name: "istio-ingressgateway"},
			Type:   "istioctl", Ready: 2, Replicas: 2, Proxies: map[string]int{"1-31-0": 2},
		}},
		History: []api.HistoryEntry{
			{Time: noon, User: "admin", Command: "canary", Outcome: api.OutcomeDone},
			{Time: noon, User: "admin", Command: "canary"},
		},
		Unseen: []string{"CronJobs: listing them is forbidden"},
		Next:   "kubectl meshupgrade promote",
	}
	for i := range extraNamespaces {
		r.Namespaces = append(r.Namespaces, api.NamespaceStatus{
			Name: fmt.Sprintf("team-%03d", i), Labels: []string{"istio.io/rev=stable"}, Revision: "1-31-0",
			Proxies: map[string]int{"1-31-0": 1 + i%3},
		})
	}
	return r
}

func samplePrecheck() *api.PrecheckReport {
	return &api.PrecheckReport{
		TypeMeta: api.Type("PrecheckReport"), Cluster: "prod-eu", Kubernetes: "1.35", From: "1.31.0", To: "1.32.0",
		Workloads: 212, Namespaces: 31, Verdict: api.VerdictBlocked, RulesPassed: 54,
		Findings: []api.Finding{
			{
				Rule: "istioctl-missing", Severity: api.SeverityNote,
				Summary: "istioctl's own checks did not run.", Fix: "pass --istioctl.",
			},
			{Rule: "webhook-dead", Severity: api.SeverityBlocker, Waived: true,
				Summary: "Its Service is gone.", Fix: "delete it.",
				Objects: []api.Object{{Kind: "MutatingWebhookConfiguration", Name: "old"}}},
			{
				Rule: "proxy-image-pinned", Severity: api.SeverityWarning,
				Summary: "These keep their proxy image.", Fix: "drop the annotation.", Objects: deployments(15),
			},
			{
				Rule: "config-pinned-to-revision", Severity: api.SeverityUnknown, CouldBe: api.SeverityBlocker,
				Summary: "Sidecars could not be listed.", Fix: "grant list on them.",
			},
			{Rule: "envoyfilter-version-pinned", Severity: api.SeverityBlocker, Blocks: api.BlocksMove, Minor: "1.32",
				Summary: "Its first patch only matches 1.31 proxies, " +
					"so the upgraded pods of shop/web would run without the filter.",
				Fix:     "match 1.32 too.",
				Objects: []api.Object{{Kind: "EnvoyFilter", Namespace: "shop", Name: "token-check"}}},
		},
		Next: "fix the blockers, then run: kubectl meshupgrade precheck --to 1.32.0 --context prod-eu -f overlay.yaml",
	}
}

func sampleRun(restarts int) *api.RunReport {
	move := []api.Step{
		{Action: "patch", Object: &api.Object{Kind: "Namespace", Name: "shop"}, Description: "set istio.io/rev=1-32-0"},
	}
	for _, object := range deployments(restarts) {
		move = append(move, api.Step{Action: "restart", Object: &object, Description: "move to 1-32-0"})
	}
	move = append(move,
		api.Step{
			Action: "restart", Object: &api.Object{Kind: "StatefulSet", Namespace: "shop", Name: "db"},
			Description: "move to 1-32-0", Warning: "one replica, so it is down while it restarts",
		},
		api.Step{Action: "gate", Description: "pods stay ready for 1m", Deferred: true})
	check := samplePrecheck()
	check.Findings, check.Verdict = check.Findings[:3], api.VerdictWarn
	return &api.RunReport{
		TypeMeta: api.Type("CanaryReport"), Cluster: "prod-eu", Upgrade: upgrade, Precheck: check,
		Outcome: api.OutcomeDone, Summary: "shop runs on 1-32-0.", Next: "kubectl meshupgrade promote",
		PlanDigest: "4f1c2a9be07d3856",
		Plan: &api.Plan{
			Totals: api.Totals{Waves: 2, Workloads: 7, Pods: 10, Gateways: 1, LeastSeconds: 180},
			Gates:  []string{"ready: pods are ready, and stay so for 1m0s", "on failure: rollback-wave"},
			Notes:  []string{"The overlay's gateways are left out; promote upgrades them."},
			Stages: []api.Stage{
				{Title: "Install the control plane", Steps: []api.Step{{
					Action: "install", Description: "revision 1-32-0 with istioctl", Objects: []api.Object{
						{Kind: "ClusterRole", Name: "istiod-clusterrole-1-32-0-istio-system"},
						{Kind: "Deployment", Namespace: "istio-system", Name: "istiod-1-32-0"},
						{Kind: "ClusterRole", Name: "istiod-gateway-controller-1-32-0-istio-system"},
					},
				}}},
				{Title: "Move shop", Steps: move},
			},
			LeftBehind: []api.Problem{
				{
					Object: api.Object{Kind: "Pod", Namespace: "shop", Name: "debug"},
					Reason: "no controller would recreate it", Fix: "recreate it by hand",
				},
				{Object: api.Object{Kind: "Job", Namespace: "shop", Name: "import"}, Reason: "still running"},
				{
					Object: api.Object{Kind: "Pod", Namespace: "shop", Name: "shell"},
					Reason: "no controller would recreate it", Fix: "recreate it by hand",
				},
			},
		},
	}
}

func sampleSources() *api.RunReport {
	istiod := api.Object{Kind: "Release", Namespace: "istio-system", Name: "istiod"}
	stock := api.Object{Kind: "Namespace", Name: "stock"}
	revision := func(key, file string) api.SourceField {
		return api.SourceField{Key: key, Old: []byte(`"1-31-0"`), New: []byte(`"1-32-0"`), File: file}
	}
	return &api.RunReport{Outcome: api.OutcomeNeedsPerson, Summary: "Some changes were not made.", Sources: api.Sources{
		SourceChanges: []api.SourceChange{
			{Action: api.SourceEdit, Object: istiod, Chart: "istiod", Fields: []api.SourceField{
				{Key: "version", Old: []byte(`"1.31.0"`), New: []byte(`"1.32.0"`)},
				revision("values.revision", "istiod\x1b[2J.yaml"), {Key: "values.env.TOKEN", Hidden: true},
			}},
			{Action: api.SourceEdit, Object: stock, Fields: []api.SourceField{
				revision("metadata.labels['istio.io/rev']", ""),
			}},
		},
		PausePipelines: "Pause them until your files hold these changes.",
		Checkout: &api.Checkout{
			Diff: "--- a/istiod.yaml\n+++ b/istiod.yaml\n@@ -1 +1 @@\n-revision: 1-31-0\n+revision: 1-32-0\n",
			Problems: []api.Problem{{
				Object: stock, Reason: "more than one place could be meant: eu/ns.yaml:4, us/ns.yaml:4",
				Fix: "pick one",
			}},
		},
	}}
}
