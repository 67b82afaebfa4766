package precheck

import (
	"encoding/json"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// SpecDocument lets a rule search a typed spec by path.
func SpecDocument[Spec any](ref api.Object, spec *Spec) Document {
	text, err := json.Marshal(spec)
	if err != nil {
		return Document{Ref: ref}
	}
	return parse(ref, string(text))
}

// StoredOperators returns the specs of the IstioOperators that describe either end of the upgrade.
func (c *Check) StoredOperators() []Document {
	var specs []Document
	for _, operator := range snapshot.IstioOperators.In(c.Snapshot) {
		spec := SpecDocument(snapshot.IstioOperators.Ref(operator), &operator.Spec)
		if revision, _ := spec.Text("revision"); !c.Bystander(revision) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// KnownValues returns whatever install values show before 1.26, and the new revision's. They may be
// incomplete, so a rule that uses them also looks at the live objects which the values shape.
func (c *Check) KnownValues() []Document {
	var all []Document
	if c.Overlay != nil || c.judgesInstalled() {
		all = append(all, c.Planned().InstallValues())
	}
	if from := c.From(); from != nil {
		all = append(all, ParseKey(from.InjectorConfigMap, "values"))
	}
	for _, spec := range c.StoredOperators() {
		for _, root := range spec.Find("values") {
			all = append(all, Document{spec.Ref, root})
		}
	}
	return all
}

// Bystander reports whether a revision is named, and is neither end of the upgrade.
func (c *Check) Bystander(revision string) bool {
	return revision != "" && revision != c.ToRevision && c.in.From != nil && revision != c.in.From.Name
}
