package app

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// RequireNamespace keeps a mistyped -n from looking like a team with nothing to fix.
// Any other error is left to the reading that follows.
func (s *Session) RequireNamespace(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	if _, err := s.Cluster.Kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return fmt.Errorf("-n: cluster %s has no namespace %q; check the name", s.Cluster.Name, name)
	}
	return nil
}

// RequireNamespaceIn is RequireNamespace for files, which need not hold the Namespace itself.
func RequireNamespaceIn(name string, seen ...*snapshot.Snapshot) error {
	if name == "" {
		return nil
	}
	for _, s := range seen {
		for _, kind := range snapshot.Resources() {
			if slices.ContainsFunc(s.Objects(kind), func(o metav1.Object) bool { return within(name, kind.Ref(o)) }) {
				return nil
			}
		}
	}
	return fmt.Errorf("-n: the files hold nothing of namespace %q; check the name", name)
}

func within(namespace string, o api.Object) bool {
	return o.Namespace == namespace || o.Kind == snapshot.Namespaces.Kind && o.Name == namespace
}

// keep returns the items that are within the namespace, and the number of the others.
func keep[T any](namespace string, items []T, object func(T) api.Object) (kept []T, others int) {
	kept = slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !within(namespace, object(item)) })
	return kept, len(items) - len(kept)
}

// NarrowPrecheck leaves one namespace's findings, if one is named. What was not seen could be in any, and so stays.
func NarrowPrecheck(r *api.PrecheckReport, namespace string) {
	if namespace == "" {
		return
	}
	all := r.Findings
	r.Findings, r.Part = []api.Finding{}, &api.PrecheckPart{Namespace: namespace}
	for _, f := range all {
		if f.Severity == api.SeverityUnknown {
			r.Findings = append(r.Findings, f)
			continue
		}
		var others int
		f.Objects, others = keep(namespace, f.Objects, func(o api.Object) api.Object { return o })
		if len(f.Objects) > 0 {
			r.Findings = append(r.Findings, f)
		}
		switch {
		case others == 0 && len(f.Objects) > 0:
		case f.Waived:
			r.Part.OtherWaived++
		case f.Severity == api.SeverityBlocker:
			r.Part.OtherBlockers++
		case f.Severity == api.SeverityWarning:
			r.Part.OtherWarnings++
		default:
			r.Part.OtherNotes++
		}
	}
}

// NarrowStatus leaves one namespace, if one is named, with the control planes and the upgrade that all share.
func NarrowStatus(r *api.StatusReport, namespace string) {
	if namespace == "" {
		return
	}
	part := &api.StatusPart{Namespace: namespace}
	for _, n := range r.Namespaces {
		for _, count := range n.Proxies {
			if n.Name != namespace {
				part.OtherProxies += count
			}
		}
	}
	r.Namespaces, part.OtherNamespaces = keep(namespace, r.Namespaces,
		func(n api.NamespaceStatus) api.Object { return api.Object{Namespace: n.Name} })
	r.Gateways, part.OtherGateways = keep(namespace, r.Gateways,
		func(g api.GatewayStatus) api.Object { return g.Object })
	r.Machines, _ = keep(namespace, r.Machines, func(m api.MachineStatus) api.Object { return m.Object })
	r.SourceChanges, part.OtherSourceChanges = keep(namespace, r.SourceChanges,
		func(c api.SourceChange) api.Object { return c.Object })
	if r.Part = part; r.Wave != nil {
		r.Wave.Workloads, part.OtherWaveWorkloads = keep(namespace, r.Wave.Workloads,
			func(w api.WaveWorkload) api.Object { return w.Object })
	}
}
