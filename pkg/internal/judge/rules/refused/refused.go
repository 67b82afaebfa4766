// Package refused finds the stored objects that the running version accepts and the target refuses. Its table comes
// from comparing Istio's pkg/config/validation and its CRDs between tags.
package refused

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Rules need none of the target's programs.
var Rules = []precheck.Rule{
	{
		ID: "crd-cel-validation", Severity: api.SeverityWarning,
		Source: "https://github.com/istio/istio/blob/master/manifests/charts/base/files/crd-all.gen.yaml",
		Summary: "The target's CRDs refuse these. They keep working, but applying them can fail as soon as canary " +
			"has run, and rollback does not undo that.",
		Fix:   "Correct them, or go to a patch that accepts them where the finding names one.",
		Match: matching(byCRDs, "The CRDs of %s refuse that as soon as canary has run, and rollback keeps them."),
	},
	{
		ID: "validator-stricter", Severity: api.SeverityWarning,
		Source:  "https://github.com/istio/istio/tree/master/pkg/config/validation",
		Summary: "The target's validator refuses these. They keep working, but the next change to them fails.",
		Fix:     "Correct them, or go to a patch that accepts them where the finding names one.",
		Match:   matching(byValidator, "The validator of %s refuses that, so the next change to them fails."),
	},
}

// refusal is something that only some versions refuse.
type refusal struct {
	// what follows "These", and fix is a sentence.
	what, fix string
	in        release.Capability
	find      finder
	// invalid is set where the validator always refused it, so that it is only stored if that was not asked.
	invalid bool
}

type finder func(*snapshot.Snapshot) []api.Object

func matching(table []refusal, consequence string) func(*precheck.Check) {
	return func(c *precheck.Check) {
		for _, r := range table {
			if !c.To.Has(r.in) || !c.KnowsFromVersion() || c.FromVersion.Has(r.in) {
				continue
			}
			hit := precheck.Hit{
				Summary: fmt.Sprintf("These %s. "+consequence, r.what, c.To), Fix: r.fix, Objects: r.find(c.Snapshot),
			}
			if i := slices.IndexFunc(r.in.Until, func(v release.Version) bool { return v.Compare(c.To) > 0 }); i >= 0 {
				hit.Fix = fmt.Sprintf("%s Or go to %s, which accepts them again.", r.fix, r.in.Until[i])
			}
			if r.invalid {
				hit.Severity = api.SeverityNote
				hit.Summary += " The running validator refuses it already."
			}
			if len(hit.Objects) > 0 {
				c.Report(hit)
			}
		}
	}
}

// within finds the objects of those kinds that hold, at any depth, a message which passes the test.
func within[M proto.Message](test func(M) bool, kinds ...*snapshot.Resource) finder {
	return each(func(config snapshot.IstioConfig) (found bool) {
		// The only error is the one that ends the walk.
		_ = protorange.Range(config.Message().ProtoReflect(), func(path protopath.Values) error {
			if value, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				if message, ok := value.Interface().(M); ok && test(message) {
					found = true
					return protorange.Terminate
				}
			}
			return nil
		})
		return found
	}, kinds...)
}

func each(test func(snapshot.IstioConfig) bool, kinds ...*snapshot.Resource) finder {
	return func(s *snapshot.Snapshot) (found []api.Object) {
		for _, kind := range kinds {
			for _, object := range s.Objects(kind) {
				if test(object.(snapshot.IstioConfig)) {
					found = append(found, kind.Ref(object))
				}
			}
		}
		return found
	}
}

func either(a, b finder) finder {
	return func(s *snapshot.Snapshot) []api.Object { return append(a(s), b(s)...) }
}

var (
	routes       = snapshot.VirtualServices.Resource
	destinations = snapshot.DestinationRules.Resource
	gateways     = snapshot.IstioGateways.Resource
	sidecars     = snapshot.Sidecars.Resource
	entries      = snapshot.ServiceEntries.Resource
	groups       = snapshot.WorkloadGroups.Resource
	filters      = snapshot.EnvoyFilters.Resource
	policies     = snapshot.AuthorizationPolicies.Resource
	peers        = snapshot.PeerAuthentications.Resource
	tokens       = snapshot.RequestAuthentications.Resource
	telemetries  = snapshot.Telemetries.Resource
	plugins      = snapshot.WasmPlugins.Resource
	proxyConfigs = snapshot.ProxyConfigs.Resource
)
