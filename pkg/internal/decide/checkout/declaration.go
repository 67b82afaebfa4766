package checkout

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// declaration is a Helm release as some tool declares it. A bare values file is one with nothing but values.
type declaration struct {
	// Node is the document or item that is copied or removed.
	splice.Node
	// object is the HelmRelease or Application, and repository the OCIRepository that has its version.
	object, repository splice.Node

	chart string
	// namespaces are those that the release may be said to be in. None means any.
	namespaces []string
	// releaseName defaults to the object's name after the prefix.
	releaseName, version splice.Node
	prefix               string

	// layers hold values, and later ones win. Inline is the one that is the declaration's own.
	layers []splice.Node
	inline splice.Node
	// parameters each have a name and a value, and win over all layers.
	parameters []splice.Node
	// elsewhere refers to values that are not in the folder, or not plain YAML.
	elsewhere splice.Node
}

func (d *declaration) name() string {
	return cmp.Or(d.releaseName.Text(), d.prefix+nameOf(d.object))
}

func (f *folder) addDeclarations() {
	for _, object := range f.objects {
		switch group := path.Dir(object.At("apiVersion").Text()); {
		case group == "helm.toolkit.fluxcd.io" && isKind("HelmRelease")(object):
			f.addFlux(object)
		case group == "argoproj.io" && isKind("Application")(object):
			f.addArgo(object)
		}
	}
	for _, k := range f.kustomizations {
		for _, item := range k.At("helmCharts").Items() {
			f.addKustomized(item, k)
		}
	}
	for _, file := range f.files {
		for _, document := range file.Documents() {
			for _, item := range document.At("releases").Items() {
				f.addHelmfile(item)
			}
		}
	}
}

func (f *folder) declare(d *declaration, chart splice.Node, namespaces ...string) {
	d.chart = path.Base(chart.Text())
	d.namespaces = filter(namespaces, func(name string) bool { return name != "" && !variable.MatchString(name) })
	f.declarations = append(f.declarations, d)
}

func (f *folder) addFlux(object splice.Node) {
	spec := object.At("spec")
	d := &declaration{
		Node: object, object: object, releaseName: spec.At("releaseName"), version: spec.At("chart", "spec", "version"),
		inline: spec.At("values"), layers: []splice.Node{spec.At("values")}, elsewhere: spec.At("valuesFrom").Item(0),
	}
	target, chart := spec.At("targetNamespace").Text(), spec.At("chart", "spec", "chart")
	if target != "" {
		d.prefix = target + "-"
	}
	namespaces := []string{target, spec.At("storageNamespace").Text()}
	for _, b := range f.buildsOf(object) {
		namespaces = append(namespaces, b.Namespace)
	}
	if ref := spec.At("chartRef"); ref.Exists() {
		namespace := cmp.Or(ref.At("namespace").Text(), namespaceOf(object))
		found := filter(f.objects, func(o splice.Node) bool {
			return isKind("OCIRepository")(o) && isKind("OCIRepository")(ref) && nameOf(o) == ref.At("name").Text() &&
				(namespace == "" || cmp.Or(namespaceOf(o), namespace) == namespace)
		})
		if d.version = ref; len(found) == 1 {
			d.repository, chart = found[0], found[0].At("spec", "url")
			// Flux prefers a digest to a range, and that to a tag.
			for _, key := range []string{"tag", "semver", "digest"} {
				if version := d.repository.At("spec", "ref", key); version.Exists() {
					d.version = version
				}
			}
		}
	}
	f.declare(d, chart, namespaces...)
}

func (f *folder) addArgo(object splice.Node) {
	sources := object.At("spec", "sources").Items()
	if len(sources) == 0 {
		sources = []splice.Node{object.At("spec", "source")}
	}
	sources = filter(sources, func(s splice.Node) bool { return s.At("chart").Exists() || s.At("path").Exists() })
	for _, source := range sources {
		chart, helm := source.At("chart"), source.At("helm")
		if !chart.Exists() {
			if chart = source.At("repoURL"); !strings.HasPrefix(chart.Text(), "oci://") {
				continue
			}
		}
		d := &declaration{
			Node: object, object: object, releaseName: helm.At("releaseName"), version: source.At("targetRevision"),
			inline: helm.At("valuesObject"), parameters: helm.At("parameters").Items(),
		}
		if len(sources) > 1 {
			d.Node = source
		}
		for _, reference := range helm.At("valueFiles").Items() {
			// $name/ stands for the root of a repository, of which the folder may be a part.
			name := reference.Text()
			for f.named[name] == nil && name != "" {
				_, name, _ = strings.Cut(name, "/")
			}
			if !strings.HasPrefix(reference.Text(), "$") {
				name = ""
			}
			f.addValuesFile(d, reference, name)
		}
		if _, isText := helm.At("values").Value().(string); isText && !d.inline.Exists() {
			d.inline = helm.At("values").Inner()
		}
		d.layers = append(d.layers, d.inline)
		f.declare(d, chart, cmp.Or(helm.At("namespace").Text(), object.At("spec", "destination", "namespace").Text()))
	}
}

func (f *folder) addKustomized(item splice.Node, k *kustomization) {
	d := &declaration{
		Node: item, releaseName: item.At("releaseName"), version: item.At("version"), inline: item.At("valuesInline"),
	}
	merge := item.At("valuesMerge").Text()
	if file := item.At("valuesFile"); file.Exists() && (merge != "replace" || !d.inline.Exists()) {
		f.addValuesFile(d, file, beside(file))
	}
	if d.layers = append(d.layers, d.inline); merge == "merge" {
		slices.Reverse(d.layers)
	}
	for _, file := range item.At("additionalValuesFiles").Items() {
		f.addValuesFile(d, file, beside(file))
	}
	f.declare(d, item.At("name"), item.At("namespace").Text(), k.At("namespace").Text())
}

func (f *folder) addHelmfile(item splice.Node) {
	values := item.At("values").Items()
	d := &declaration{Node: item, releaseName: item.At("name"), version: item.At("version")}
	d.parameters = append(item.At("set").Items(), item.At("setString").Items()...)
	for _, entry := range values {
		if entry.Text() != "" {
			f.addValuesFile(d, entry, beside(entry))
		} else {
			d.layers = append(d.layers, entry)
		}
	}
	if len(values) == 0 || values[len(values)-1].Text() != "" {
		d.layers = append(d.layers, item.At("values").Item(len(values)))
	}
	d.inline = d.layers[len(d.layers)-1]
	f.declare(d, item.At("chart"), item.At("namespace").Text())
}

func (f *folder) addValuesFile(d *declaration, reference splice.Node, name string) {
	if file := f.named[name]; file != nil {
		d.layers = append(d.layers, file.Root())
	} else {
		d.elsewhere = reference
	}
}
