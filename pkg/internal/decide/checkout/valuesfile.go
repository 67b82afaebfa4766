package checkout

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// pick is a file that could be a release's values.
type pick struct {
	splice.Node
	// score has a bit for each sign of that, the strongest highest.
	score int
}

func valueFields(c source.Change) []source.Field {
	return filter(c.Fields, func(f source.Field) bool { return known(f) && f.Path[0] == "values" })
}

// namesOf returns what a release is called on either side of a change, and the release as it is deployed, or nil.
func (e *editor) namesOf(c source.Change) (names []string, live *settings.Release) {
	name := fieldOf(c, source.Name)
	names = filter([]string{text(name.After), c.Name, text(name.Before)}, func(n string) bool { return n != "" })
	for _, name := range names {
		live = cmp.Or(live, e.releases.Named(mesh.ReleaseName{Namespace: c.Namespace, Name: name}))
	}
	return names, live
}

// valuesFiles scores every file that could hold some release's values, and that no declaration refers to.
func (e *editor) valuesFiles(c source.Change) (all []pick) {
	if c.Kind != source.ReleaseKind || c.Action != api.SourceEdit || len(e.declarationsOf(c)) > 0 {
		return nil
	}
	names, live := e.namesOf(c)
	for _, file := range e.files {
		_, isMapping := file.Root().Value().(map[string]any)
		if n := len(file.Documents()); n > 1 || n == 1 && !isMapping || kustomizationName.MatchString(file.Name) ||
			file.Root().At("kind").Exists() && file.Root().At("apiVersion").Exists() ||
			slices.ContainsFunc(e.declarations, func(d *declaration) bool { return d.usesFile(file) }) {
			continue
		}
		all = append(all, pick{file.Root(), e.score(file.Root(), c, names, live)})
	}
	return all
}

// pickValuesFiles returns the files that are likeliest to be what a pipeline passes to Helm.
func (e *editor) pickValuesFiles(c source.Change) []pick {
	all, best := e.valuesFiles(c), 1
	for _, file := range all {
		best = max(best, file.score)
	}
	return filter(all, func(file pick) bool { return file.score == best })
}

// The signs that a file is a release's, the weakest first.
const (
	fitsAtAll = 1 << iota
	holdsAKey
	holdsNoThirdValue
	namesTheChart
	namesTheRelease
	hasAllValues
	lacksNoKey
)

// ignoredKeys are those in which a file may differ from its release. An istiod's tags may be with the other one.
func ignoredKeys(c source.Change) [][]string {
	ignored := append(slices.Clone(followingPaths), source.Tags[1:])
	for _, field := range c.Fields {
		if field.Path[0] == "values" {
			ignored = append(ignored, field.Path[1:])
		}
	}
	return ignored
}

// partOf reports whether a file holds only values that a release has, and whether it holds them all.
func partOf(root splice.Node, r *settings.Release, ignored [][]string) (part, whole bool) {
	values, _ := r.Values.Get()
	own, all := leaves(root.Value(), nil, ignored), leaves(values, nil, ignored)
	part = !slices.ContainsFunc(own, func(leaf string) bool { return !slices.Contains(all, leaf) })
	return part, part && len(own) == len(all)
}

// score is 0 for a file that cannot be the release's.
func (e *editor) score(root splice.Node, c source.Change, names []string, live *settings.Release) (score int) {
	ignored, holds, lacks, differs := ignoredKeys(c), false, false, false
	for _, field := range valueFields(c) {
		node := root.At(field.Path[1:]...)
		fits := same(node.Value(), content(field.After)) || expect(node, field) == nil
		holds, lacks, differs = holds || node.Exists(), lacks || !fits && !node.Exists(), differs || !fits
	}
	inPath := func(name string) bool { return strings.Contains(root.File.Name, name) }
	byName, byChart := slices.ContainsFunc(names, inPath), inPath(c.Chart)
	if !byName && !byChart && slices.ContainsFunc(e.releases, func(r *settings.Release) bool {
		return strings.Contains(path.Base(root.File.Name), r.Chart)
	}) {
		return 0
	}
	own, complete := leaves(root.Value(), nil, ignored), false
	if live != nil {
		var part bool
		if part, complete = partOf(root, live, ignored); !part {
			return 0
		}
	}
	// Every empty file is a part of a release's values, and anything may be a part of a release that is gone.
	plausible := byName || byChart || complete && (inPath("values") || inPath("istio"))
	if live == nil && (!holds || differs) || len(own) == 0 && !holds && !pinned(root) && !plausible {
		return 0
	}
	for sign, shown := range map[int]bool{
		fitsAtAll: true, holdsAKey: holds, holdsNoThirdValue: !differs, namesTheChart: byChart, namesTheRelease: byName,
		hasAllValues: complete, lacksNoKey: !lacks,
	} {
		if shown {
			score |= sign
		}
	}
	return score
}

func pinned(values splice.Node) bool {
	return slices.ContainsFunc(pinPaths, func(pin []string) bool { return values.At(pin...).Exists() })
}

// leaves lists each value with its path.
func leaves(value any, at []string, ignored [][]string) (all []string) {
	mapping, isMapping := value.(map[string]any)
	if empty(value) || slices.ContainsFunc(ignored, func(keys []string) bool { return slices.Equal(keys, at) }) {
		return nil
	}
	if !isMapping {
		return []string{fmt.Sprintf("%q%s", at, step.ValueOf(value))}
	}
	for key, inner := range mapping {
		all = append(all, leaves(inner, append(slices.Clip(at), key), ignored)...)
	}
	return all
}

// editValuesFile leaves the name and the version unplaced: they are on the team's command line.
func (e *editor) editValuesFile(i int) error {
	c, picks := e.change, e.picks[i]
	asked := valueFields(c)
	if len(asked) == 0 && !c.Awaited && !slices.ContainsFunc(picks, func(p pick) bool { return pinned(p.Node) }) {
		return nil
	}
	if len(picks) == 0 || len(asked) == 0 && c.Awaited {
		return e.missing(releaseWords+"|revision", c.Chart, c.Name)
	}
	if len(picks) > 1 {
		return ambiguous(picks)
	}
	for j, other := range e.changes {
		if rival := e.picks[j]; len(asked) > 0 && len(rival) == 1 && rival[0].File == picks[0].File &&
			rival[0].score >= picks[0].score && other.Chart != c.Chart && len(valueFields(other)) > 0 &&
			!slices.EqualFunc(valueFields(other), asked, sameAsk) {
			return shared(picks[0].Node, other.Object)
		}
	}
	if doubts := e.drifted(picks[0]); len(doubts) > 0 {
		return refusal{
			"no file is surely its own, as the likelier ones differ from its values: " +
				listed(append(picks, doubts...)),
			"deploy or take back that difference, or " + byHand,
		}
	}
	d := valuesAt(picks[0].Node)
	// Helm takes several files, so a key that this one lacks may be in another that fits.
	for _, field := range asked {
		holders := filter(e.valuesFiles(c), func(p pick) bool {
			return p.score > 0 && p.At(field.Path[1:]...).Exists()
		})
		switch {
		case d.holder(field.Path[1:]...).Exists():
		case len(holders) > 1 && field.Before != "":
			return ambiguous(holders)
		case len(holders) == 1 && field.Before != "":
			d.layers = slices.Insert(d.layers, 0, holders[0].Node)
		}
	}
	return e.setFields(d, nil)
}

// drifted returns the files that hold an old value, fit no release, and may yet be this one's in place of the pick.
func (e *editor) drifted(picked pick) []pick {
	c := e.change
	names, _ := e.namesOf(c)
	return filter(e.valuesFiles(c), func(file pick) bool {
		named := slices.ContainsFunc(names, func(name string) bool { return strings.Contains(file.File.Name, name) })
		likelier := picked.score&hasAllValues == 0 || named && picked.score&namesTheRelease == 0
		return file.score == 0 && likelier && slices.ContainsFunc(valueFields(c), func(field source.Field) bool {
			return field.Before != "" && same(file.At(field.Path[1:]...).Value(), content(field.Before))
		}) && !slices.ContainsFunc(e.releases, func(r *settings.Release) bool {
			part, _ := partOf(file.Node, r, ignoredKeys(c))
			return part
		})
	})
}

func valuesAt(root splice.Node) *declaration {
	return &declaration{Node: root, inline: root, layers: []splice.Node{root}}
}
