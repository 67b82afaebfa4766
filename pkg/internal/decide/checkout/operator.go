package checkout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

var (
	operatorRevision = step.Path{"spec", "revision"}
	operatorValues   = step.Path{"spec", "values"}
)

func operatorsRevision(operator splice.Node) string {
	spec := operator.At("spec")
	return cmp.Or(spec.At("revision").Text(), spec.At("values", "revision").Text(), mesh.Default)
}

// components returns those that an IstioOperator names, gateways one by one.
func components(operator splice.Node) (all []splice.Node) {
	named, _ := operator.At("spec", "components").Value().(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(named)) {
		component := operator.At("spec", "components", name)
		if all = append(all, component.Items()...); len(component.Items()) == 0 {
			all = append(all, component)
		}
	}
	return all
}

// installs names the control plane and the gateways that an IstioOperator turns on.
func installs(operator splice.Node) (names []string) {
	pilot := operator.At("spec", "components", "pilot", "enabled").Value()
	if pilot == true || pilot == nil && operator.At("spec", "profile").Text() != "empty" {
		names = append(names, "pilot")
	}
	for _, component := range components(operator) {
		if name := component.At("name").Text(); name != "" && component.At("enabled").Value() != false {
			names = append(names, component.At("namespace").Text()+"/"+name)
		}
	}
	return names
}

func (e *editor) editOperator() error {
	revision := fieldOf(e.change, operatorRevision)
	sides, found := revisions(revision), filter(e.objects, isKind(source.OperatorKind))
	of := func(name string) []splice.Node {
		return filter(found, func(o splice.Node) bool { return operatorsRevision(o) == name })
	}
	if old := of(sides[0]); revision.Path != nil {
		// On the way back to no revision, a file that has none is not one that was edited.
		if sides[0] == sides[1] || sides[1] == mesh.Default && len(old) > 0 {
			found = old
		} else {
			found = slices.Concat(old, of(sides[1]))
		}
	}
	if err := e.rivals(source.OperatorKind, source.OperatorKind); err != nil {
		return err
	}
	if len(found) == 0 {
		if others := filter(e.objects, isKind(source.OperatorKind)); len(others) > 0 {
			return fmt.Errorf("neither the old nor the new revision stands in %s", listed(others))
		}
		return e.missing(source.OperatorKind, source.OperatorKind)
	}
	main, installed := found[0], []string{}
	for _, operator := range found {
		names := installs(operator)
		if len(found) > 1 && operatorsRevision(operator) == mesh.Default ||
			slices.ContainsFunc(names, func(name string) bool { return slices.Contains(installed, name) }) {
			return ambiguous(found)
		}
		if installed = append(installed, names...); slices.Contains(names, "pilot") {
			main = operator
		}
	}
	for _, operator := range found {
		if err := e.moveOperator(operator, revision); err != nil {
			return err
		}
	}
	if err := e.followOverlays(found); err != nil {
		return err
	}
	if i := slices.IndexFunc(e.change.Fields, func(f source.Field) bool {
		return slices.Equal(f.Path, operatorRevision)
	}); i >= 0 {
		e.placed[i] = main.File.Name
	}
	return e.setValues(valuesAt(main.At(operatorValues...)), operatorValues)
}

// followOverlays moves the pins of IstioOperators that state no revision, as istioctl merges several files.
func (e *editor) followOverlays(moved []splice.Node) error {
	old := text(fieldOf(e.change, source.Version).Before)
	for _, operator := range filter(e.objects, isKind(source.OperatorKind)) {
		if old == "" || slices.ContainsFunc(moved, operator.Is) || operatorsRevision(operator) != mesh.Default ||
			!strings.Contains(string(step.ValueOf(operator.At("spec").Value())), old) {
			continue
		}
		if operator.At("spec", "profile").Exists() {
			return refusal{fmt.Sprintf("%s pins the old version, and may be another install's", operator), byHand}
		}
		if err := e.moveOperator(operator, source.Field{}); err != nil {
			return err
		}
	}
	return nil
}

// moveOperator changes the revision wherever an IstioOperator states it, and its pins.
func (e *editor) moveOperator(operator splice.Node, revision source.Field) error {
	spec, values, sides := operator.At("spec"), operator.At(operatorValues...), revisions(revision)
	if operatorsRevision(operator) != sides[1] && revision.Path != nil {
		places := filter([]splice.Node{spec, values}, func(n splice.Node) bool {
			return n.At("revision").Text() == sides[0]
		})
		if len(places) == 0 {
			places = append(places, spec)
		}
		for _, place := range places {
			field := revision
			field.Before = step.ValueOf(place.At("revision").Value())
			if _, err := e.setValue(valuesAt(place), []string{"revision"}, field); err != nil {
				return err
			}
		}
	}
	node := values.At("defaultRevision")
	if revision.Path != nil && node.Text() == sides[0] &&
		fieldOf(e.change, step.Path{"spec", "values", "defaultRevision"}).Path == nil {
		if err := node.Set(sides[1]); err != nil {
			return at(node, err)
		}
	}
	for _, component := range append(components(operator), spec) {
		tag := component.At("tag")
		if value, ok := e.followed([]string{"tag"}, tag.Text(), revision); !ok {
			return stuckPin(tag)
		} else if value != tag.Text() {
			if err := tag.Set(value); err != nil {
				return at(tag, err)
			}
		}
	}
	return e.follow(valuesAt(values), nil, operatorValues, revision)
}
