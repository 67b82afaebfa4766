package checkout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// label is the place of one label.
type label struct {
	splice.Node
	// operation is set where a JSON patch names the label in its path, and the node is its value.
	operation splice.Node
}

// editObject changes the labels of a namespace, a workload or a Gateway.
func (e *editor) editObject() error {
	c := e.change
	manifest, err := e.manifest()
	if err = cmp.Or(err, e.rivals("(?i:(kubernetes_)?"+c.Kind+"(_v1)?)", c.Name)); err != nil {
		return err
	}
	places := make([]label, len(c.Fields))
	for i, field := range c.Fields {
		setters, homes := e.labelPlaces(manifest, field.Path)
		if len(setters) == 0 && (manifest.Exists() || text(field.After) == "") {
			setters = homes[:min(1, len(homes))]
		} else if len(setters) == 0 {
			setters = homes
		}
		if len(setters) > 1 {
			return ambiguous(setters)
		}
		if len(setters) == 1 {
			places[i] = setters[0]
		}
	}
	if err := e.swapLabel(places); err != nil {
		return err
	}
	for i, field := range c.Fields {
		place := places[i]
		if place.File == nil && text(field.After) == "" {
			// A label that is gone from a patch leaves no place of its own.
			place.File = places[(i+1)%len(places)].File
			if place.File != nil {
				e.placed[i] = place.File.Name
				continue
			}
		}
		if place.File == nil {
			return e.missing(`istio\.io/rev|istio-injection`, c.Name)
		}
		if place.operation.Exists() && text(field.After) == "" && place.Exists() {
			return fmt.Errorf("%s is a JSON patch operation, which is not removed", place.operation)
		}
		if !same(place.Value(), content(field.After)) {
			if err := cmp.Or(e.alone(place.Node), expect(place.Node, field), put(place.Node, field.After)); err != nil {
				return err
			}
		}
		e.placed[i] = place.File.Name
	}
	return nil
}

// manifest returns the zero node if the object has none.
func (e *editor) manifest() (splice.Node, error) {
	c := e.change
	var sure, likely []splice.Node
	for _, object := range filter(e.objects, isKind(c.Kind)) {
		if version := object.At("apiVersion").Text(); strings.HasPrefix(version, "networking.istio.io/") {
			continue
		}
		builds := filter(e.buildsOf(object), func(b build) bool { return b.yields(c.Object) })
		if slices.ContainsFunc(builds, func(b build) bool { return b.Namespace == c.Namespace }) {
			sure = append(sure, object)
		} else if len(builds) > 0 {
			likely = append(likely, object)
		}
	}
	if sure == nil {
		sure = likely
	}
	if len(sure) > 1 {
		return splice.Node{}, ambiguous(sure)
	}
	if sure == nil {
		return splice.Node{}, nil
	}
	return sure[0], nil
}

// labelPlaces returns the places that set a label, and those where it could be added, the manifest first.
func (e *editor) labelPlaces(manifest splice.Node, field []string) (setters, homes []label) {
	object := e.change.Object
	var places, only []splice.Node
	if manifest.Exists() {
		places = append(places, manifest.At(field...))
		builds := filter(e.buildsOf(manifest), func(b build) bool { return b.yields(object) })
		for _, k := range e.kustomizations {
			if slices.ContainsFunc(builds, func(b build) bool { return b.uses(k) }) {
				only = append(only, k.labels(field)...)
			}
		}
	}
	for _, application := range filter(e.objects, isKind("Application")) {
		managed := application.At("spec", "syncPolicy", "managedNamespaceMetadata")
		if object.Kind == "Namespace" && managed.Exists() &&
			application.At("spec", "destination", "namespace").Text() == object.Name {
			places = append(places, managed.At(field[1:]...))
		}
	}
	for _, p := range e.patchesOf(manifest, object) {
		within, operations := p.places(field)
		places = append(places, within...)
		for _, operation := range operations {
			setters = append(setters, label{operation.At("value"), operation})
		}
	}
	for _, place := range filter(append(only, places...), splice.Node.Exists) {
		setters = append(setters, label{Node: place})
	}
	for _, place := range places {
		homes = append(homes, label{Node: place})
	}
	return setters, homes
}

// swapLabel renames the label that goes to the one that comes, so that the reverse puts it back where it was.
func (e *editor) swapLabel(places []label) error {
	fields := e.change.Fields
	goes := slices.IndexFunc(fields, func(f source.Field) bool { return text(f.After) == "" })
	comes := slices.IndexFunc(fields, func(f source.Field) bool { return text(f.Before) == "" })
	if goes < 0 || comes < 0 || places[comes].Exists() || !same(places[goes].Value(), content(fields[goes].Before)) ||
		!places[goes].Exists() {
		return nil
	}
	old, to := places[goes], fields[comes].Path
	if !slices.Equal(to[:len(to)-1], fields[goes].Path[:len(fields[goes].Path)-1]) {
		return nil
	}
	if err := e.alone(old.Node); err != nil {
		return err
	}
	if err := old.Set(content(fields[comes].After)); err != nil {
		return at(old.Node, err)
	}
	if old.operation.At("op").Text() == "add" {
		places[comes], places[goes] = old, label{}
		return at(old.Node, old.operation.At("path").Set(pointer(to)))
	}
	if old.operation.Exists() {
		return fmt.Errorf("%s replaces a label that its base sets", old.operation)
	}
	places[comes] = label{Node: old.Parent().At(to[len(to)-1])}
	return at(old.Node, old.Rename(to[len(to)-1]))
}

// alone refuses an edit to a base that also yields objects which are not to change in the same way.
func (e *editor) alone(place splice.Node) error {
	manifest, _ := e.manifest()
	if manifest.File != place.File {
		return nil
	}
	for _, b := range e.buildsOf(manifest) {
		if !slices.ContainsFunc(e.changes, func(c source.Change) bool {
			return b.yields(c.Object) && slices.EqualFunc(c.Fields, e.change.Fields, sameAsk)
		}) {
			return shared(place, b.Object)
		}
	}
	return builtOnce(place, filter(e.buildsOf(manifest), func(b build) bool { return b.yields(e.change.Object) }))
}

// builtOnce refuses a base from which several overlays make the same object, as those are for several clusters.
func builtOnce(place splice.Node, builds []build) error {
	var overlays []*kustomization
	for _, b := range builds {
		if last := len(b.through) - 1; last >= 0 && !slices.Contains(overlays, b.through[last]) {
			overlays = append(overlays, b.through[last])
		}
	}
	if len(overlays) < 2 {
		return nil
	}
	return refusal{
		fmt.Sprintf("%s is in a base of %s, which may be for other clusters", place, listed(overlays)),
		"set the value by a patch in this cluster's overlay and give --checkout that folder, or " + byHand,
	}
}

func shared(place splice.Node, with api.Object) error {
	return refusal{
		fmt.Sprintf("%s also serves %s, which is not to change in this way", place, with),
		"give each a value of its own, or " + byHand,
	}
}
