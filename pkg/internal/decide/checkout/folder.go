package checkout

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

const rendered = "rendered from a chart"

var (
	dataName     = regexp.MustCompile(`(?i)\.(ya?ml|json)$|(^|/)Kustomization$`)
	programName  = regexp.MustCompile(`(?i)\.(tf|tfvars)\.json$`)
	renderedMark = regexp.MustCompile(`(?m)^# Source: \S+/templates/`)
	variable     = regexp.MustCompile(`\$\{|\{\{`)
)

// folder is what the files hold.
type folder struct {
	files []*splice.File
	named map[string]*splice.File
	// foreign is what is never edited, but may be where a value comes from.
	foreign []foreign
	// emptied files have lost a document, and go if it was their last.
	emptied map[*splice.File]bool

	// objects are the documents with a kind, and the items of lists, that are no patch.
	objects        []splice.Node
	kustomizations []*kustomization
	patches        []patch
	// includers are the kustomizations that list a file or a folder.
	includers    map[string][]*kustomization
	declarations []*declaration
}

type foreign struct{ name, what, text string }

func read(files map[string][]byte) *folder {
	f := &folder{named: map[string]*splice.File{}, emptied: map[*splice.File]bool{}}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content, what := files[name], ""
		chart, _, templated := strings.Cut("/"+name, "/templates/")
		_, inChart := files[path.Join(".", chart, "Chart.yaml")]
		if !dataName.MatchString(name) || programName.MatchString(name) || templated && inChart {
			what = "a template or program"
		} else if renderedMark.Match(content) {
			what = rendered
		} else if file, err := splice.Parse(name, content); err != nil {
			what = "a template, or not valid YAML in UTF-8"
		} else {
			f.files, f.named[name] = append(f.files, file), file
			if path.Base(name) == "Chart.yaml" && file.Root().At("dependencies").Exists() {
				what = "a wrapper chart"
			} else if slices.ContainsFunc(file.Documents(), isKind("ApplicationSet")) {
				f.addApplicationSets(file)
			}
		}
		if what != "" {
			if text, err := decode.Text(name, content, len(content)*2); err == nil {
				content = text
			}
			f.foreign = append(f.foreign, foreign{name, what, string(content)})
		}
	}
	f.index()
	return f
}

// addApplicationSets blanks the file's other documents, which can be edited, and keeps the line numbers.
func (f *folder) addApplicationSets(file *splice.File) {
	parts := strings.Split(string(file.Bytes()), "\n---")
	for i, part := range parts {
		if !strings.Contains(part, "ApplicationSet") {
			parts[i] = strings.Repeat("\n", strings.Count(part, "\n"))
		}
	}
	f.foreign = append(f.foreign, foreign{file.Name, "an ApplicationSet", strings.Join(parts, "\n")})
}

// index runs again after an edit that may have moved a document or renamed a release.
func (f *folder) index() {
	f.objects, f.kustomizations, f.patches, f.declarations = nil, nil, nil, nil
	f.includers = map[string][]*kustomization{}
	for _, file := range f.files {
		if kustomizationName.MatchString(file.Name) {
			f.addKustomization(file.Root())
		}
	}
	for _, file := range f.files {
		if slices.ContainsFunc(f.patches, func(p patch) bool { return p.body.File == file }) {
			continue
		}
		for _, document := range file.Documents() {
			if kind := document.At("kind").Text(); strings.HasSuffix(kind, "List") {
				f.objects = append(f.objects, document.At("items").Items()...)
			} else if kind != "" {
				f.objects = append(f.objects, document)
			}
		}
	}
	for _, object := range f.objects {
		f.addPatches(nil, object.At("spec", "patches"))
		f.addPatches(nil, object.At("spec", "source", "kustomize", "patches"))
	}
	f.addDeclarations()
}

func isKind(kind string) func(splice.Node) bool {
	return func(object splice.Node) bool { return object.At("kind").Text() == kind }
}

func nameOf(object splice.Node) string { return object.At("metadata", "name").Text() }

func namespaceOf(object splice.Node) string { return object.At("metadata", "namespace").Text() }

// beside returns the path that a file's reference stands for.
func beside(reference splice.Node) string {
	return path.Join(path.Dir(reference.File.Name), reference.Text())
}

// mentions names the foreign files that hold every pattern as a word, at the line of the last.
func mentions(files []foreign, patterns ...string) (places []string) {
	var word *regexp.Regexp
	for _, pattern := range patterns {
		word = regexp.MustCompile(`(?m)(^|[^\w\n-])(` + pattern + `)($|[^\w-])`)
		// The bare pattern rules most files out far more quickly.
		bare := regexp.MustCompile(pattern)
		files = filter(files, func(f foreign) bool { return bare.MatchString(f.text) && word.MatchString(f.text) })
	}
	for _, file := range files {
		line := 1 + strings.Count(file.text[:word.FindStringIndex(file.text)[0]], "\n")
		places = append(places, fmt.Sprintf("%s:%d (%s)", file.name, line, file.what))
	}
	return places
}

// rivals refuses a change whose old value also stands, with a kind and a name, in a file that is not edited.
func (e *editor) rivals(kinds, name string) error {
	// Rendered output follows its source.
	files := filter(e.foreign, func(f foreign) bool { return f.what != rendered && strings.Contains(f.text, name) })
	for _, field := range e.change.Fields {
		old, key := text(field.Before), regexp.QuoteMeta(field.Path[len(field.Path)-1])
		if old == "" || old == text(field.After) || slices.Equal(field.Path, source.Name) || len(files) == 0 {
			continue
		}
		if slices.Equal(field.Path, source.Version) {
			key = `istio[\w-]*`
		}
		if places := mentions(files, regexp.QuoteMeta(name), kinds, key, regexp.QuoteMeta(old)); places != nil {
			return refusal{"the old value stands in " + listed(places) + ", which is not edited", byHand + " there"}
		}
	}
	return nil
}

// missing explains that a change has no place, and names the files that hold its key and one of some names.
func (e *editor) missing(key string, names ...string) error {
	for i, name := range names {
		names[i] = regexp.QuoteMeta(cmp.Or(name, names[0]))
	}
	for _, object := range e.objects {
		if variable.MatchString(nameOf(object)) && isKind(e.change.Kind)(object) {
			return refusal{fmt.Sprintf("it may be in %s, whose name is a variable", object), byHand}
		}
	}
	places := mentions(e.foreign, key, strings.Join(names, "|"))
	if places == nil {
		places = mentions(e.foreign, e.change.Kind, key)
	}
	if places != nil {
		return refusal{"it may be in " + listed(places) + ", which is not edited", byHand + " at its source"}
	}
	return refusal{
		"no file in the folder declares it",
		"give --checkout the folder that does, as no link is followed, or " + byHand,
	}
}
