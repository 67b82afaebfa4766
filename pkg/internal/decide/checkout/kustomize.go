package checkout

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

var (
	kustomizationName = regexp.MustCompile(`(^|/)(kustomization\.ya?ml|Kustomization)$`)
	pointerEscapes    = strings.NewReplacer("~", "~0", "/", "~1")
)

type kustomization struct {
	splice.Node
	components []string
}

func (k *kustomization) dir() string { return path.Dir(k.File.Name) }

// patch is a strategic merge patch, or a list of JSON operations.
type patch struct {
	// owner is nil for a patch that Flux or Argo CD applies.
	owner        *kustomization
	target, body splice.Node
}

func (f *folder) addKustomization(root splice.Node) {
	k := &kustomization{Node: root}
	for _, item := range root.At("components").Items() {
		k.components = append(k.components, beside(item))
	}
	for _, key := range []string{"resources", "bases", "components"} {
		for _, item := range root.At(key).Items() {
			f.includers[beside(item)] = append(f.includers[beside(item)], k)
		}
	}
	f.kustomizations = append(f.kustomizations, k)
	for _, key := range []string{"patches", "patchesJson6902", "patchesStrategicMerge"} {
		f.addPatches(k, root.At(key))
	}
}

func (f *folder) addPatches(owner *kustomization, list splice.Node) {
	for _, item := range list.Items() {
		name, inline := item.At("path"), item.At("patch")
		if item.Text() != "" {
			name, inline = item, item
		}
		file := f.named[beside(name)]
		if file == nil {
			file = inline.Inner().File
		}
		for _, body := range file.Documents() {
			f.patches = append(f.patches, patch{owner, item.At("target"), body})
		}
	}
}

// build is one way in which Kustomize puts an object out.
type build struct {
	api.Object
	// through are the kustomizations on the way, from the inside out.
	through []*kustomization
}

// builds follows a file or folder to each kustomization that no other includes.
func (f *folder) builds(included string, b build) (all []build) {
	for _, k := range f.includers[included] {
		if slices.Contains(b.through, k) {
			continue
		}
		next := build{b.Object, append(slices.Clip(b.through), k)}
		if namespace := k.At("namespace").Text(); b.Kind == "Namespace" {
			next.Name = cmp.Or(namespace, b.Name)
		} else {
			next.Namespace = cmp.Or(namespace, b.Namespace)
			next.Name = k.At("namePrefix").Text() + b.Name + k.At("nameSuffix").Text()
		}
		all = append(all, f.builds(k.dir(), next)...)
	}
	if all == nil {
		return []build{b}
	}
	return all
}

func (f *folder) buildsOf(object splice.Node) []build {
	return f.builds(object.File.Name, build{Object: identity(object)})
}

func identity(object splice.Node) api.Object {
	return api.Object{Kind: object.At("kind").Text(), Namespace: namespaceOf(object), Name: nameOf(object)}
}

// yields reports whether a build may be an object. One without a namespace gets it when it is applied.
func (b build) yields(object api.Object) bool {
	return b.Kind == object.Kind && b.Name == object.Name &&
		(b.Namespace == object.Namespace || b.Namespace == "" || variable.MatchString(b.Namespace))
}

// uses reports whether a kustomization, which may be a component, has a part in a build.
func (b build) uses(k *kustomization) bool {
	return k == nil || slices.ContainsFunc(b.through, func(on *kustomization) bool {
		return on == k || slices.Contains(on.components, k.dir())
	})
}

// selects takes the object's manifest, if there is one, and the name that it ends up with.
func (p patch) selects(manifest splice.Node, object api.Object) bool {
	want := identity(p.body)
	want.Name = regexp.QuoteMeta(want.Name)
	if t := p.target; t.Exists() {
		want = api.Object{Kind: t.At("kind").Text(), Namespace: t.At("namespace").Text(), Name: t.At("name").Text()}
	}
	matches := func(pattern string, names ...string) bool {
		if pattern == regexp.QuoteMeta(pattern) {
			return pattern == "" || slices.Contains(names, pattern)
		}
		whole, err := regexp.Compile("^(?:" + pattern + ")$")
		return err == nil && slices.ContainsFunc(names, whole.MatchString)
	}
	has := labels.Set{}
	all, _ := manifest.At("metadata", "labels").Value().(map[string]any)
	for key, value := range all {
		has[key], _ = value.(string)
	}
	selector, err := labels.Parse(p.target.At("labelSelector").Text())
	return err == nil && selector.Matches(has) && (manifest.Exists() || want.Name != "") &&
		matches(want.Kind, object.Kind) && matches(want.Name, object.Name, nameOf(manifest)) &&
		matches(want.Namespace, object.Namespace, namespaceOf(manifest))
}

// patchesOf returns the patches that reach an object. Without a manifest, it comes from a chart or a remote base.
func (f *folder) patchesOf(manifest splice.Node, object api.Object) []patch {
	return filter(f.patches, func(p patch) bool {
		var builds []build
		switch {
		case !p.selects(manifest, object):
			return false
		case p.owner == nil:
			return true
		case manifest.Exists():
			builds = f.buildsOf(manifest)
		default:
			start := build{object, []*kustomization{p.owner}}
			if object.Kind != "Namespace" {
				start.Namespace = cmp.Or(p.owner.At("namespace").Text(), object.Namespace)
			}
			builds = f.builds(p.owner.dir(), start)
		}
		return slices.ContainsFunc(builds, func(b build) bool { return b.yields(object) && b.uses(p.owner) })
	})
}

// places returns where a patch sets a field or could. An operation on that very field is returned as a whole.
func (p patch) places(field []string) (places, operations []splice.Node) {
	if len(p.body.Items()) == 0 {
		return []splice.Node{p.body.At(field...)}, nil
	}
	for _, operation := range p.body.Items() {
		for i := range field {
			if operation.At("op").Text() == "test" || operation.At("path").Text() != pointer(field[:i+1]) {
				continue
			}
			if i == len(field)-1 {
				operations = append(operations, operation)
			} else {
				places = append(places, operation.At("value").At(field[i+1:]...))
			}
		}
	}
	return places, operations
}

func pointer(field []string) string {
	text := ""
	for _, key := range field {
		text += "/" + pointerEscapes.Replace(key)
	}
	return text
}

// labels returns where a kustomization would set a label of an object or of its template.
func (k *kustomization) labels(field []string) []splice.Node {
	key, own := field[len(field)-1], field[0] == "metadata"
	if !own && !slices.Contains(field, "template") {
		return nil
	}
	places := []splice.Node{k.At("commonLabels", key)}
	for _, item := range k.At("labels").Items() {
		if own || item.At("includeTemplates").Value() == true || item.At("includeSelectors").Value() == true {
			places = append(places, item.At("pairs", key))
		}
	}
	return places
}
