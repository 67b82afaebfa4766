package precheck

import (
	"encoding/json"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// specDocument lets a rule search a typed spec by path.
func specDocument[Spec any](ref api.Object, spec *Spec) Document {
	text, err := json.Marshal(spec)
	if err != nil {
		return Document{Ref: ref}
	}
	return parse(ref, string(text))
}

// storedOperators returns the specs of the IstioOperators that describe either end of the upgrade.
func (c *Check) storedOperators() []Document {
	var specs []Document
	for _, operator := range snapshot.IstioOperators.In(c.Snapshot) {
		spec := specDocument(snapshot.IstioOperators.Ref(operator), &operator.Spec)
		if revision, _ := spec.Text("revision"); !c.bystander(revision) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// knownValues returns whatever install values show before 1.26, and the overlay's. They may be
// incomplete, so a rule that uses them also looks at the live objects which the values shape.
func (c *Check) knownValues() []Document {
	var all []Document
	if c.in.Overlay != nil {
		all = append(all, c.Planned().fromOverlay())
	}
	if from := c.From(); from != nil {
		all = append(all, parseKey(from.InjectorConfigMap, "values"))
	}
	for _, spec := range c.storedOperators() {
		for _, root := range spec.Find("values") {
			all = append(all, Document{spec.Ref, root})
		}
	}
	return all
}
