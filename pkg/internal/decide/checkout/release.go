package checkout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// releaseWords are those with which a template or a program declares a release.
const releaseWords = `HelmRelease|Application(Set)?|helm_release|helm\.template|dependencies|releases|helmCharts`

var exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?$`)

func (d *declaration) isIn(namespace string) bool {
	return len(d.namespaces) == 0 || namespace == "" || slices.Contains(d.namespaces, namespace)
}

func (e *editor) revisionOf(d *declaration) string {
	held, unseen := d.holder("revision"), e.unseen(d)
	if held.Exists() || unseen == nil {
		return cmp.Or(held.Text(), mesh.Default)
	}
	return cmp.Or(unseen.Text("revision"), mesh.Default)
}

// declares reports whether a declaration is of a change's release, before the change or after it.
func (e *editor) declares(d *declaration, c source.Change) bool {
	// Without its OCIRepository, a HelmRelease does not say which chart it has.
	unnamed := d.chart == "." && d.object.At("spec", "chartRef").Exists()
	if c.Kind != source.ReleaseKind || d.chart != c.Chart && !unnamed || !d.isIn(c.Namespace) {
		return false
	}
	if revision := fieldOf(c, source.Revision); c.Installs != "" && !unnamed {
		return e.revisionOf(d) == c.Installs || c.Action == api.SourceEdit && revision.Path != nil &&
			slices.Contains(revisions(revision), e.revisionOf(d))
	}
	name := fieldOf(c, source.Name)
	return slices.Contains([]string{"", c.Name, text(name.Before), text(name.After)}, d.name())
}

// revisions returns a field's two sides.
func revisions(field source.Field) []string {
	return []string{cmp.Or(text(field.Before), mesh.Default), cmp.Or(text(field.After), mesh.Default)}
}

func (e *editor) declarationsOf(c source.Change) []*declaration {
	return filter(e.declarations, func(d *declaration) bool { return e.declares(d, c) })
}

func (e *editor) editRelease(i int) error {
	c := e.change
	if c.Action == api.SourceAdd {
		// Once it is there, the old release may be gone, and the new one may have got its tags.
		c.Installs = revisions(fieldOf(c, source.Revision))[1]
		if there := e.declarationsOf(c); len(there) == 1 && there[0].chart == c.Chart {
			for i := range e.placed {
				e.placed[i] = there[0].File.Name
			}
			return nil
		} else if len(there) > 1 {
			return ambiguous(there)
		}
	}
	found := e.declarationsOf(e.change)
	if err := e.rivals(releaseWords, c.Chart); err != nil {
		return err
	}
	switch {
	case len(found) > 1:
		return ambiguous(found)
	case len(found) == 0:
		return e.undeclared(i)
	}
	d := found[0]
	if err := e.unpatched(d); err != nil {
		return err
	}
	switch c.Action {
	case api.SourceAdd:
		return e.add(d)
	case api.SourceRemove:
		return e.remove(d)
	}
	return e.setFields(d, e.unseen(d))
}

// undeclared deals with a change that no declaration matches.
func (e *editor) undeclared(i int) error {
	c := e.change
	others := filter(e.declarations, func(d *declaration) bool { return d.chart == c.Chart })
	for _, d := range others {
		if revision := d.holder("revision"); c.Installs != "" && variable.MatchString(revision.Text()) {
			return expect(revision, source.Field{Path: source.Revision})
		} else if !revision.Exists() && d.elsewhere.Exists() && e.unseen(d) == nil && d.name() == c.Name {
			return fmt.Errorf("its revision may come from the values that %s refers to", d.elsewhere)
		}
	}
	untags := c.Installs != "" && len(c.Fields) == 1 && isTags(c.Fields[0]) && empty(content(c.Fields[0].After))
	switch {
	case len(others) > 0 && (c.Action == api.SourceRemove || untags):
		// It has been removed, and its tags with it.
		return nil
	case c.Action == api.SourceEdit:
		return e.editValuesFile(i)
	}
	return e.missing(releaseWords, c.Chart, c.Name)
}

// unpatched refuses a declaration that an overlay's patch overrides, or would miss under another name.
func (e *editor) unpatched(d *declaration) error {
	if !d.object.Exists() {
		return nil
	}
	if err := builtOnce(d.object, e.buildsOf(d.object)); err != nil {
		return err
	}
	keys := `revision|revisionTags|releaseName`
	if fieldOf(e.change, source.Version).Path != nil {
		keys += `|version|targetRevision|tag|image`
	}
	for _, field := range e.change.Fields {
		if field.Path[0] == "values" {
			keys += "|" + regexp.QuoteMeta(field.Path[len(field.Path)-1])
		}
	}
	name := fieldOf(e.change, source.Name)
	renames := e.change.Action != api.SourceEdit || name.Path != nil && !d.releaseName.Exists()
	word := regexp.MustCompile(`\b(` + keys + `)\b`)
	for _, b := range e.buildsOf(d.object) {
		for _, p := range e.patchesOf(d.object, b.Object) {
			byName := !p.target.Exists() || p.target.At("name").Text() == nameOf(d.object)
			if renames && byName || word.MatchString(fmt.Sprint(p.body.Value())) {
				return fmt.Errorf("it is declared in %s and patched in %s", d, p.body)
			}
		}
	}
	return nil
}

func (e *editor) setFields(d *declaration, unseen *overlay.Overlay) error {
	if err := e.follow(d, unseen, source.Values(), fieldOf(e.change, source.Revision)); err != nil {
		return err
	}
	if err := e.setValues(d, source.Values()); err != nil || d.version.File == nil {
		return err
	}
	for i, field := range e.change.Fields {
		var err error
		switch to := text(field.After); {
		case to != "" && slices.Equal(field.Path, source.Version):
			e.placed[i], err = d.version.File.Name, e.setVersion(d, field)
		case to != "" && slices.Equal(field.Path, source.Name):
			e.placed[i], err = d.File.Name, e.rename(d, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *editor) setVersion(d *declaration, field source.Field) error {
	old, to := d.version.Text(), text(field.After)
	if strings.HasPrefix(old, "v") {
		to = "v" + to
	}
	// The old version may only be known roughly, so any earlier one gives way.
	later := func(than step.Value) bool {
		held, _ := release.Parse(old) // One that is no version is refused before this is asked.
		side, _ := release.Parse(text(than))
		return held.Compare(side) > 0
	}
	switch {
	case old == to:
		return nil
	case variable.MatchString(old):
		return expect(d.version, field)
	case !exactVersion.MatchString(old):
		return refusal{fmt.Sprintf("%s gives no exact chart version", d.version), "write " + to + " as the version"}
	case later(field.Before) && later(field.After):
		return refusal{fmt.Sprintf("%s has gone on to a later version", d.version), "leave it, if that is meant"}
	}
	for _, other := range e.declarations {
		if other != d && other.version.Is(d.version) && !e.asks(other, field) {
			return shared(d.version, api.Object{Kind: source.ReleaseKind, Name: other.name()})
		}
	}
	return at(d.version, d.version.Set(to))
}

func (e *editor) rename(d *declaration, to string) error {
	name, defaults := strings.CutPrefix(to, d.prefix)
	switch {
	case d.name() == to:
		return nil
	case d.releaseName.Exists() || !defaults || !d.Is(d.object) || e.change.Action == api.SourceAdd:
		return cmp.Or(e.redirectNeeds(d, to), at(d.releaseName, d.releaseName.Set(to)))
	}
	return cmp.Or(e.redirect(d, name), at(d.Node, d.object.At("metadata", "name").Set(name)))
}
