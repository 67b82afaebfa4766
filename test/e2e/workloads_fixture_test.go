package e2e

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// manifest is one or more YAML documents.
type manifest = string

func (c *cluster) applyAll(t *testing.T, manifests ...manifest) {
	t.Helper()
	c.Apply(t, "---\n"+strings.Join(manifests, "\n---\n"))
}

func namespaceWith(name, labels string) manifest {
	return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", name, labels)
}

type app struct{ kind, namespace, name string }

// traits are entries of YAML flow mappings, for a workload's spec, its pod template and its one container.
// The selector's labels are also the pods'.
type traits struct{ spec, selector, labels, annotations, container string }

func (a app) with(traits traits) manifest {
	join := func(entries ...string) string {
		return strings.Join(strings.FieldsFunc(strings.Join(entries, "\n"), func(r rune) bool {
			return r == '\n'
		}), ", ")
	}
	selector := cmp.Or(traits.selector, "app: "+a.name)
	template := func(podSpec string) string {
		return fmt.Sprintf("template: {metadata: {labels: {%s}, annotations: {%s}}, spec: {%s}}",
			join(selector, traits.labels), traits.annotations,
			join("containers: [{"+join(`name: app, image: "shop.example/app:1.0"`, traits.container)+"}]", podSpec))
	}
	version, spec := "apps/v1", "selector: {matchLabels: {"+selector+"}}, "+template("")
	switch a.kind {
	case "Job":
		version, spec = "batch/v1", template("restartPolicy: Never")
	case "CronJob":
		version, spec = "batch/v1",
			`schedule: "@yearly", suspend: true, jobTemplate: {spec: {`+template("restartPolicy: Never")+"}}"
	case "Rollout":
		version = "argoproj.io/v1alpha1"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}", version, a.kind,
		a.namespace, a.name, join(spec, traits.spec))
}

func budget(namespace, name string, maxUnavailable int) manifest {
	return fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: %s, name: %s}, "+
		"spec: {maxUnavailable: %d, selector: {matchLabels: {app: %[2]s}}}}", namespace, name, maxUnavailable)
}

const rolloutCRD = `
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rollouts.argoproj.io}, spec: {
  group: argoproj.io, scope: Namespaced, names: {kind: Rollout, plural: rollouts},
  versions: [{name: v1alpha1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

var rollouts = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}

// addOddWorkloads fills three namespaces: kinds and guarded follow the tag prod, and in pins each template chooses.
func (c *cluster) addOddWorkloads(t *testing.T) {
	t.Helper()
	c.applyAll(t, rolloutCRD)
	c.Kubectl(t, "wait", "crd/rollouts.argoproj.io", "--for", "condition=Established")
	const onDelete, pinned = "updateStrategy: {type: OnDelete}", revisionKey + ": " + oldRevision
	const neverReady = lab.AnnotationNeverReady + `: "*"`
	c.applyAll(t,
		namespaceWith("kinds", "istio.io/rev: prod"),
		app{"Deployment", "kinds", "paused"}.with(traits{}),
		app{"Deployment", "kinds", "recreate"}.with(traits{spec: "strategy: {type: Recreate}"}),
		app{"Deployment", "kinds", "zero"}.with(traits{spec: "replicas: 0"}),
		app{"Deployment", "kinds", "sick"}.with(traits{
			spec: "strategy: {rollingUpdate: {maxUnavailable: 1}}", annotations: neverReady,
		}),
		app{"Deployment", "kinds", "rejected"}.with(traits{}),
		app{"Deployment", "kinds", "image"}.with(traits{
			annotations: `sidecar.istio.io/proxyImage: "docker.io/istio/proxyv2:` + c.Programs.VersionOld + `"`,
		}),
		app{"StatefulSet", "kinds", "ondelete"}.with(traits{spec: "replicas: 2, " + onDelete}),
		budget("kinds", "ondelete", 1),
		app{"StatefulSet", "kinds", "partition"}.with(traits{spec: "updateStrategy: {rollingUpdate: {partition: 1}}"}),
		app{"StatefulSet", "kinds", "claims"}.with(traits{container: "volumeMounts: [{name: data, mountPath: /data}]",
			spec: "volumeClaimTemplates: [{metadata: {name: data}, " +
				"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"}),
		app{"Rollout", "kinds", "argo"}.with(traits{}),
		app{"ReplicaSet", "kinds", "argo-1a2b"}.with(traits{selector: "app: argo, rollouts-pod-template-hash: 1a2b"}),
		// A ReplicaSet of its own is a controller that the plugin does not know, and that really replaces pods.
		app{"ReplicaSet", "kinds", "unknown"}.with(traits{}),
		app{"CronJob", "kinds", "nightly"}.with(traits{}),
		app{"Job", "kinds", "running"}.with(traits{}),
		app{"Job", "kinds", "finished"}.with(traits{annotations: lab.AnnotationFinish + `: "true"`}),

		namespaceWith("pins", ""),
		app{"Deployment", "pins", "label"}.with(traits{labels: pinned}),
		app{"Deployment", "pins", "selector"}.with(traits{selector: "app: selector, " + pinned}),
		app{"Deployment", "pins", "paused"}.with(traits{labels: pinned}),
		app{"CronJob", "pins", "nightly"}.with(traits{labels: pinned}),

		namespaceWith("guarded", "istio.io/rev: prod, tier: frozen"),
		app{"StatefulSet", "guarded", "quorum"}.with(traits{spec: onDelete}), budget("guarded", "quorum", 0),
		app{"Deployment", "guarded", "stuck"}.with(traits{annotations: neverReady}),
	)
}

// awaitOddWorkloads adds what needs the namespaces to be in use, and waits until every pod is as it will stay.
func (c *cluster) awaitOddWorkloads(t *testing.T) {
	t.Helper()
	c.Kubectl(t, "wait", "job/finished", "-n", "kinds", "--for", "condition=Complete", "--timeout", "2m")
	c.Kubectl(t, "run", "bare", "-n", "kinds", "--image", "shop.example/app:1.0")
	lab.Eventually(t, func() error {
		const notReady = oldRevision + ", not ready"
		got := c.state(t).proxies()
		for namespace, want := range map[string]map[string]int{
			"staging": {oldRevision: 1}, "fleet": {oldRevision: 5}, "pins": {oldRevision: 3},
			"kinds": {oldRevision: 12, notReady: 2}, "guarded": {oldRevision: 1, notReady: 1},
		} {
			if fmt.Sprint(got[namespace]) != fmt.Sprint(want) {
				return fmt.Errorf("%s has the proxies %v, want %v", namespace, got[namespace], want)
			}
		}
		return nil
	})
	c.Kubectl(t, "rollout", "pause", "deployment/paused", "-n", "kinds")
	c.Kubectl(t, "rollout", "pause", "deployment/paused", "-n", "pins")
}

// standInForArgo deletes the pods of kinds/argo that are older than its spec.restartAt, once that time has come.
func (c *cluster) standInForArgo(t *testing.T) {
	pods := c.Client.CoreV1().Pods("kinds")
	keepDoing(t, func(ctx context.Context) error {
		rollout, err := c.Dynamic.Resource(rollouts).Namespace("kinds").Get(ctx, "argo", metav1.GetOptions{})
		if err != nil {
			return err
		}
		text, _, err := unstructured.NestedString(rollout.Object, "spec", "restartAt")
		if text == "" {
			return err
		}
		restartAt, err := time.Parse(time.RFC3339, text)
		if err != nil || restartAt.After(time.Now()) {
			return err
		}
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=argo"})
		if err != nil {
			return err
		}
		for _, p := range list.Items {
			if p.DeletionTimestamp == nil && p.CreationTimestamp.Time.Before(restartAt) {
				return pods.Delete(ctx, p.Name, metav1.DeleteOptions{})
			}
		}
		return nil
	})
}
