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

// pickValuesFiles returns the files that are likeliest to be what a pipeline passes to Helm.
func (e *editor) pickValuesFiles(c source.Change) (best []pick) {
	if c.Kind != source.ReleaseKind || c.Action != api.SourceEdit || len(e.declarationsOf(c)) > 0 {
		return nil
	}
	name := fieldOf(c, source.Name)
	names := filter([]string{text(name.After), c.Name, text(name.Before)}, func(n string) bool { return n != "" })
	var live *settings.Release
	for _, name := range names {
		live = cmp.Or(live, e.releases.Named(mesh.ReleaseName{Namespace: c.Namespace, Name: name}))
	}
	for _, file := range e.files {
		_, isMapping := file.Root().Value().(map[string]any)
		if n := len(file.Documents()); n > 1 || n == 1 && !isMapping || kustomizationName.MatchString(file.Name) ||
			file.Root().At("kind").Exists() && file.Root().At("apiVersion").Exists() ||
			slices.ContainsFunc(e.declarations, func(d *declaration) bool { return d.usesFile(file) }) {
			continue
		}
		score := e.score(file.Root(), c, names, live)
		if len(best) > 0 && score > best[0].score {
			best = nil
		}
		if score > 0 && (best == nil || score == best[0].score) {
			best = append(best, pick{file.Root(), score})
		}
	}
	return best
}

// score is 0 for a file that cannot be the release's.
func (e *editor) score(root splice.Node, c source.Change, names []string, live *settings.Release) (score int) {
	// An istiod's tags may be with the other release for now.
	ignored, holds, lacks, differs := append(slices.Clone(followingPaths), source.Tags[1:]), false, false, false
	for _, field := range c.Fields {
		if field.Path[0] == "values" {
			ignored = append(ignored, field.Path[1:])
		}
	}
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
		var values any
		if live.Values != nil {
			values, _ = live.Values.Get()
		}
		all := leaves(values, nil, ignored)
		if slices.ContainsFunc(own, func(leaf string) bool { return !slices.Contains(all, leaf) }) {
			return 0
		}
		complete = len(own) == len(all)
	}
	// Every empty file is a part of a release's values, and anything may be a part of a release that is gone.
	plausible := byName || byChart || complete && (inPath("values") || inPath("istio"))
	if live == nil && (!holds || differs) || len(own) == 0 && !holds && !pinned(root) && !plausible {
		return 0
	}
	for _, sign := range []bool{!lacks, complete, byName, byChart, !differs, holds, true} {
		if score <<= 1; sign {
			score++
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
	return e.setFields(valuesAt(picks[0].Node), nil)
}

func valuesAt(root splice.Node) *declaration {
	return &declaration{Node: root, inline: root, layers: []splice.Node{root}}
}
