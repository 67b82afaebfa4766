package e2e

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const rejectingPolicy = `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: retired}, spec: {
  matchConstraints: {objectSelector: {matchLabels: {app: rejected}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "false", message: this app is retired}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: retired},
  spec: {policyName: retired, validationActions: [Deny]}}`

// reasons maps an object to a part of the reason why it stays behind.
type reasons map[string]string

// testOddWorkloads ends TestWaves, whose lab it shares. Every tag has moved, and the odd workloads are still held.
func (c *cluster) testOddWorkloads(t *testing.T) {
	c.applyAll(t, rejectingPolicy)
	lab.Eventually(t, func() error {
		probe := c.Command(t.Context(), c.Programs.Kubectl, "run", "probe", "--image", "probe",
			"--labels", "app=rejected", "--dry-run=server")
		if output, _ := probe.CombinedOutput(); !strings.Contains(string(output), "this app is retired") {
			return errors.New("the policy is not in force: " + string(output))
		}
		return nil
	})
	before := c.state(t)
	get := func(t *testing.T, namespace, object, path string) string {
		t.Helper()
		return c.Kubectl(t, "get", object, "-n", namespace, "-o", "jsonpath={"+path+"}")
	}
	wantPods := func(t *testing.T, moved []string, untouched ...string) {
		t.Helper()
		now := c.state(t)
		for _, prefix := range moved {
			equal(t, "revisions of "+prefix, now.revisionsOf(prefix), []string{c.newRevision})
		}
		equal(t, "pods that must be left alone", now.podsIn(untouched...), before.podsIn(untouched...))
	}
	evictable := reasons{
		"Deployment kinds/paused": "paused", "StatefulSet kinds/ondelete": "OnDelete",
		"StatefulSet kinds/partition": "partition", "ReplicaSet kinds/unknown": "cannot be restarted",
	}
	evictablePods := []string{"kinds/paused-", "kinds/ondelete-", "kinds/partition-", "kinds/unknown-"}
	immovable := reasons{
		"Pod kinds/bare": "bare pod", "Job kinds/running": "running Job",
		"Deployment kinds/image": "pins the proxy image", "Deployment kinds/rejected": "this app is retired",
		"Deployment pins/selector": "selector", "Deployment pins/paused": "paused",
	}
	immovablePods := []string{
		"kinds/bare", "kinds/running-", "kinds/finished-", "kinds/image-", "kinds/rejected-", "pins/selector-",
		"pins/paused-",
	}
	all := maps.Clone(immovable)
	maps.Copy(all, evictable)

	step(t, "every workload has a stated outcome", func(t *testing.T) {
		c.standInForArgo(t)
		template := get(t, "kinds", "rollout/argo", ".spec.template")
		run := c.write(t, "promote", "--namespaces", "kinds,pins", "--waves", "100%", "-o", "json").
			exits(api.ExitNeedsPerson)
		report := decode[api.RunReport](run.says("Deployment kinds/zero has no pods",
			"CronJob kinds/nightly gets "+c.newRevision))

		wantLeft(t, report, all)
		wantPods(t, []string{"kinds/recreate-", "kinds/claims-", "kinds/argo-", "kinds/sick-", "pins/label-"},
			slices.Concat(evictablePods, immovablePods)...)
		equal(t, "the Rollout's template", get(t, "kinds", "rollout/argo", ".spec.template"), template)
		equal(t, "generation of the rejected Deployment",
			get(t, "kinds", "deployment/rejected", ".metadata.generation"), "1")
		equal(t, "generation of the idle Deployment", get(t, "kinds", "deployment/zero", ".metadata.generation"), "1")
		equal(t, "injector of idle workloads", c.injector(t, "kinds"), c.newRevision)
		equal(t, "label of the CronJob", get(t, "pins", "cronjob/nightly",
			`.spec.jobTemplate.spec.template.metadata.labels.istio\.io/rev`), c.newRevision)
		equal(t, "warnings", warningsOf(report.Plan), map[string]string{
			"recreate": "downtime", "claims": "downtime", "argo": "downtime", "sick": "already unhealthy",
		})
		var foretold []string
		for _, finding := range report.Precheck.Findings {
			for _, object := range finding.Objects {
				if finding.Rule == "workload-not-restartable" && object.Namespace == "kinds" {
					foretold = append(foretold, object.String())
				}
			}
		}
		equal(t, "what precheck foretold", slices.Sorted(slices.Values(foretold)),
			slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(evictable)), "Pod kinds/bare",
				"Job kinds/running"))))
	})

	step(t, "finalize refuses, and names what stayed", func(t *testing.T) {
		c.writesNothing(t, func() {
			report := decode[api.RunReport](c.write(t, "finalize", "-o", "json").exits(api.ExitBlocked))
			for name := range all {
				if !slices.ContainsFunc(report.Problems, func(p api.Problem) bool {
					return p.Object.String() == name
				}) {
					t.Errorf("the problems lack %s", name)
				}
			}
		})
	})

	step(t, "evict moves what a controller replaces, and nothing else", func(t *testing.T) {
		writes := c.writesOf(t, func() {
			run := c.write(t, "promote", "--namespaces", "kinds,pins", "--waves", "100%", "--evict", "-o", "json").
				exits(api.ExitNeedsPerson)
			wantLeft(t, decode[api.RunReport](run), immovable)
		})

		wantPods(t, evictablePods, immovablePods...)
		wantOrder(t, writes, "/ondelete-0/eviction", "/ondelete-1/eviction")
		for _, write := range writes {
			if strings.Contains(write, "/pods/") && !strings.HasSuffix(write, "/eviction") {
				t.Errorf("a pod was touched other than by eviction: %s", write)
			}
		}
		equal(t, "paused", get(t, "kinds", "deployment/paused", ".spec.paused"), "true")
	})

	step(t, "a budget that forbids and a stuck rollout fail no gate", func(t *testing.T) {
		run := c.write(t, "promote", "--namespaces", "guarded", "--evict", "--timeout", "3s", "-o", "json").
			exits(api.ExitNeedsPerson)

		wantLeft(t, decode[api.RunReport](run), reasons{
			"StatefulSet guarded/quorum": "disruption budget",
			"Deployment guarded/stuck":   "unhealthy before the upgrade",
		})
		wantPods(t, nil, "guarded/quorum-")
	})
}

// wantLeft fails the test unless exactly these objects stay behind, each with its reason and a fix.
func wantLeft(t *testing.T, report api.RunReport, want reasons) {
	t.Helper()
	got := reasons{}
	for _, problem := range report.Problems {
		name := problem.Object.String()
		got[name] = problem.Reason
		if part, expected := want[name]; expected && strings.Contains(problem.Reason, part) {
			got[name] = part
		}
		if problem.Fix == "" {
			t.Errorf("%s has no fix", name)
		}
	}
	equal(t, "left behind", got, want)
}

// warningsOf maps each object's name to the first words of its step's warning.
func warningsOf(plan *api.Plan) map[string]string {
	warnings := map[string]string{}
	for _, stage := range plan.Stages {
		for _, step := range stage.Steps {
			if end := strings.IndexAny(step.Warning, ":,"); end >= 0 {
				warnings[step.Object.Name] = step.Warning[:end]
			}
		}
	}
	return warnings
}
