package repository

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

const maxKustomizations = 2_000

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(name))
}

// buildAll builds each kustomization that is no part of another's build, or is also applied by itself.
func (f *folder) buildAll() error {
	names := slices.DeleteFunc(slices.Clone(f.names), func(name string) bool { return !isKustomization(name) })
	if len(names) > maxKustomizations {
		return fmt.Errorf("%s passes the limit of %d kustomizations; give the folders of one cluster",
			f.root, maxKustomizations)
	}
	includers, components, visited := map[string][]string{}, map[string]bool{}, map[string]bool{}
	var sources []string
	for _, name := range names {
		var k types.Kustomization
		text, err := readGuarded(name)
		if err == nil && bytes.Contains(text, []byte("kustomize.toolkit.fluxcd.io/")) && k.Unmarshal(text) != nil {
			// Flux has a kind of this name, which is a plain manifest.
			f.plain[name], visited[name] = true, true
		} else if err == nil && k.Unmarshal(text) == nil {
			k.FixKustomization()
			components[name] = k.Kind == types.ComponentKind
			entries := slices.Concat(k.Resources, k.Components)
			if len(k.HelmCharts)+len(k.Generators) > 0 || slices.ContainsFunc(entries, remote.MatchString) {
				sources = append(sources, name)
			}
			for _, entry := range entries {
				dir := realPath(path.Join(path.Dir(name), entry))
				includers[dir] = append(includers[dir], name)
			}
		}
	}
	// A build is partial if it, or one that it includes, draws on what is no local file.
	partial := map[string]bool{}
	for i := 0; i < len(sources); i++ {
		if name := sources[i]; !partial[name] {
			partial[name], sources = true, append(sources, includers[realPath(path.Dir(name))]...)
		}
	}
	var visit func(name string)
	visit = func(name string) {
		if visited[name] {
			return
		}
		visited[name] = true
		dir := path.Dir(name)
		for _, includer := range includers[realPath(dir)] {
			visit(includer)
		}
		switch {
		case f.used[realPath(name)] &&
			(components[name] || !isEnvironment(dir, includers[realPath(dir)]) && !f.isApplied(dir)):
		case components[name]:
			f.skip(name, api.SkipPatch, "a component that no build uses")
		default:
			f.build(name, partial[name])
		}
	}
	for _, name := range names {
		visit(name)
	}
	return nil
}

// isEnvironment reports whether a folder is one that its sibling builds on, as staging may on prod.
func isEnvironment(dir string, includers []string) bool {
	return slices.Contains(environments, path.Base(path.Dir(dir))) && !isShared(path.Base(dir)) &&
		slices.ContainsFunc(includers, func(name string) bool { return path.Dir(path.Dir(name)) == path.Dir(dir) })
}

func (f *folder) build(name string, partial bool) {
	dir := path.Dir(name)
	disk := newLocalFS(partial)
	built, err := run(disk, dir)
	// shown gives a real path as the user would write it.
	shown := func(file string) string {
		relative, _ := filepath.Rel(realPath(dir), file) // Both are absolute.
		return path.Join(dir, filepath.ToSlash(relative))
	}
	u := &unit{content: &files.Content{}}
	for _, file := range slices.Sorted(maps.Keys(disk.leftOut)) {
		f.skip(shown(file), api.SkipLeftOut, strings.Join(disk.leftOut[file], ", "))
		if text, unreadable := files.Load(file, nil); unreadable == nil && (err == nil || file == realPath(name)) {
			u.installs = append(u.installs, installsIn(shown(file), text, f)...)
		}
	}
	if err != nil {
		f.skipUnbuilt(name, disk, err)
	} else {
		maps.Copy(f.used, disk.read)
		f.report.Built = append(f.report.Built, dir)
		f.addBuilt(u, dir, built)
	}
	if u.content.Documents+len(u.installs) > 0 {
		f.add(u, dir)
	}
}

func run(disk *localFS, dir string) (_ []*resource.Resource, err error) {
	defer func() {
		// The library panics on some malformed patches.
		if recover() != nil {
			err = errors.New("Kustomize gave up")
		}
	}()
	options := krusty.MakeDefaultOptions()
	// As Flux does. Plugins and Helm stay off.
	options.LoadRestrictions = types.LoadRestrictionsNone
	built, err := krusty.MakeKustomizer(options).Run(disk, realPath(dir))
	if err != nil {
		return nil, err
	}
	return built.Resources(), nil
}

// harmless are the parts of Kustomize's errors that quote no content, which may hold credentials.
var harmless = regexp.MustCompile(`no matches for Id [^\s;]+|no resource matches strategic merge patch "[^"\s]+"|` +
	`already registered id: \S+|cycle detected|kind should be \w+ or \w+|` +
	`unknown field "\w+"|kustomization.yaml is empty|` +
	`(add|remove|replace) operation does not apply|does not exist; cannot merge or replace`)

func (f *folder) skipUnbuilt(name string, disk *localFS, err error) {
	why := cmp.Or(disk.fault, harmless.FindString(err.Error()))
	text, _ := readGuarded(name) // If that fails, it is the disk's fault.
	_, malformed := parseGuarded(text)
	switch {
	case why == "" && placeholder.Match(comment.ReplaceAll(text, nil)):
		f.skip(name, api.SkipTemplate, "")
	case why == "" && malformed != nil:
		f.skip(name, api.SkipBroken, decode.YAMLError(text, malformed, "correct it").Error())
	default:
		f.skip(name, api.SkipNotBuilt,
			strings.TrimPrefix(why+"; for the details, run: kubectl kustomize "+path.Dir(name), "; "))
	}
}

var declaringKinds = []string{"IstioOperator", "HelmRelease", "OCIRepository", "Application", "ConfigMap"}

func (f *folder) addBuilt(u *unit, dir string, built []*resource.Resource) {
	written := origins{}
	var declarations [][]byte
	places := map[[2]string]api.Object{}
	for _, r := range built {
		place := written.place(dir, r)
		text, err := r.MarshalJSON()
		var content *files.Content
		if err == nil {
			content, err = f.parseFilled(text)
		}
		if err != nil && fluxVariable.Match(text) {
			// Only without JSON's quotes can a variable stand for a number.
			content, err = f.parseFilled([]byte(r.MustYaml()))
		}
		if err != nil {
			f.skipBuilt(place, dir, r, err)
			continue
		}
		u.content.Append(content, 0)
		for _, o := range content.Objects {
			place.Namespace, place.Name = o.GetNamespace(), o.GetName()
			u.places = append(u.places, place)
		}
		if len(content.Objects) == 0 && r.GetKind() != "CustomResourceDefinition" {
			for _, file := range withUnrendered(nil, place.File, text) {
				file.Line = place.Line
				f.report.Skipped = append(f.report.Skipped, file)
			}
		}
		if slices.Contains(declaringKinds, r.GetKind()) {
			declarations, places[[2]string{r.GetKind(), r.GetName()}] = append(declarations, text), place
		}
	}
	for _, in := range installsIn(path.Join(dir, "built"), bytes.Join(declarations, []byte("\n---\n")), f) {
		place := places[[2]string{in.Kind, in.Name}]
		in.File, in.Line, in.BuiltBy = place.File, place.Line, place.BuiltBy
		u.installs = append(u.installs, in)
	}
}

func (f *folder) skipBuilt(place api.Object, dir string, r *resource.Resource, err error) {
	file := api.SkippedFile{Path: place.File, Line: place.Line, Reason: reasonFor([]byte(r.MustYaml()), err)}
	if file.Reason == api.SkipBroken {
		file.Detail = fmt.Sprintf("line %d, as %s builds it%s", place.Line, dir,
			linePart.ReplaceAllString(err.Error(), ""))
	}
	f.report.Skipped = append(f.report.Skipped, file)
}

// origins holds the documents of the files that a build has drawn on.
type origins map[string][]document

// place finds where an object is written, and takes the note of that off it.
func (o origins) place(dir string, r *resource.Resource) api.Object {
	place := api.Object{Kind: r.GetKind(), Name: r.GetName(), File: path.Join(dir, "kustomization.yaml"), Line: 1}
	origin, err := r.GetOrigin()
	if err != nil || origin == nil || r.SetOrigin(nil) != nil {
		return place
	}
	place.File = path.Join(dir, filepath.ToSlash(cmp.Or(origin.Path, origin.ConfiguredIn)))
	if _, known := o[place.File]; !known {
		o[place.File] = documentsOf(place.File)
	}
	// A build may add to a name on either side, and may change the namespace.
	var best document
	for _, d := range o[place.File] {
		longer := len(d.Metadata.Name) - len(best.Metadata.Name)
		if d.Kind == place.Kind && (strings.Contains(place.Name, d.Metadata.Name) || d.Kind == "Namespace") &&
			(best.line == 0 || d.Metadata.Name == place.Name && d.Metadata.Namespace == r.GetNamespace() ||
				longer > 0 && best.Metadata.Name != place.Name) {
			best = d
		}
	}
	if place.Line = max(best.line, 1); best.line > 0 {
		fields, _ := r.Map()                   // A failure shows when the object is read.
		now, _ := json.Marshal(fields["spec"]) // So does this one.
		if was, _ := json.Marshal(best.Spec); !bytes.Equal(was, now) {
			place.BuiltBy = dir
		}
	}
	return place
}
