package checkout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// Install is a control plane as files declare it.
type Install struct {
	// Object is the declaration, with its file and line.
	api.Object
	Revision, IstioNamespace string
	// Version is unknown where the files give none, or a range of several minors.
	Version release.Version
	// Settings are an IstioOperator or Helm values. Partial is set where some are not in the files.
	Settings *overlay.Overlay
	Partial  bool
}

var (
	oneMinor = regexp.MustCompile(`^~\s*v?(1\.\d+)(?:\.\w+)?$|^v?(1\.\d+)\.[xX*]$`)
	bounded  = regexp.MustCompile(`^>=?\s*v?1\.(\d+)(?:\.\w+)?[\s,]+<\s*v?1\.(\d+)(?:\.0)?$`)
	// withDefault is a variable of Flux or of a shell, which has a value unless it is given another.
	withDefault = regexp.MustCompile(`^\$\{\w+:?[=-](.*)\}$`)
	// unfilled leaves alone the injector's templates, which have several lines.
	unfilled = regexp.MustCompile(`^.*(\$\{|\{\{|\$[A-Z_]{3}).*$|^<.*>$`)
)

// Installs returns the control planes that one of the files declares. The others may hold its values.
func Installs(files map[string][]byte, name string) (all []Install) {
	f := read(files)
	for _, operator := range filter(f.objects, isKind(source.OperatorKind)) {
		if operator.File.Name == name && slices.Contains(installs(operator), "pilot") {
			all = append(all, operatorInstall(operator))
		}
	}
	for _, d := range f.declarations {
		if d.File.Name == name && d.chart == "istiod" {
			all = append(all, f.releaseInstall(d))
		}
	}
	return all
}

func operatorInstall(operator splice.Node) Install {
	in := Install{Object: placed(identity(operator), operator)}
	in.Name = cmp.Or(in.Name, operatorsRevision(operator))
	spec := overlay.Empty(true).With(map[string]any{}, "spec")
	if settings, _ := in.filled(operator.At("spec").Value()).(map[string]any); settings != nil {
		spec = spec.With(settings, "spec")
	}
	in.Settings = spec
	in.settle(cmp.Or(spec.Text("spec", "components", "pilot", "tag"), spec.Text("spec", "tag")),
		spec.Text("spec", "namespace"))
	return in
}

func (f *folder) releaseInstall(d *declaration) Install {
	in := Install{Object: placed(identity(d.object), d.Node), Settings: overlay.Empty(false)}
	if !d.object.Exists() {
		in.Kind, in.Name = source.ReleaseKind, cmp.Or(d.name(), d.chart)
	}
	layers, complete := f.valuesFrom(d.object)
	in.Partial = !complete || d.elsewhere.Exists() && len(layers) == 0
	for _, layer := range append(layers, d.layers...) {
		values, err := overlay.OfRelease([]byte(step.ValueOf(in.filled(layer.Value()))))
		in.Settings, in.Partial = in.Settings.Under(values), in.Partial || err != nil
	}
	for _, item := range d.parameters {
		value := in.filled(item.At("value").Value())
		set, err := in.Settings.Set([]string{fmt.Sprintf("%s=%v", item.At("name").Text(), value)})
		if err != nil || value == nil {
			in.Partial = true
		} else {
			in.Settings = set
		}
	}
	in.settle(d.version.Text(), append(slices.Clone(d.namespaces), "")[0])
	return in
}

// valuesFrom returns the values that a HelmRelease takes from ConfigMaps, and whether those are all.
func (f *folder) valuesFrom(object splice.Node) (layers []splice.Node, complete bool) {
	references := object.At("spec", "valuesFrom").Items()
	for _, ref := range references {
		found := filter(f.objects, func(o splice.Node) bool {
			return isKind("ConfigMap")(o) && isKind("ConfigMap")(ref) && nameOf(o) == ref.At("name").Text()
		})
		if len(found) == 1 && !ref.At("targetPath").Exists() {
			layers = append(layers, found[0].At("data", cmp.Or(ref.At("valuesKey").Text(), "values.yaml")).Inner())
		}
	}
	return layers, len(layers) == len(references)
}

// settle works out what follows from the settings. An image's tag outranks the version that is declared.
func (in *Install) settle(declared, namespace string) {
	values := in.Settings.Values()
	in.Revision = cmp.Or(values.Text("revision"), mesh.Default)
	in.IstioNamespace = cmp.Or(values.Text("global", "istioNamespace"), namespace)
	declared = oneMinor.ReplaceAllString(withDefault.ReplaceAllString(declared, "$1"), "$1$2")
	if minors := bounded.FindStringSubmatch(declared); minors != nil {
		if low, err := strconv.Atoi(minors[1]); err == nil && strconv.Itoa(low+1) == minors[2] {
			declared = "1." + minors[1]
		}
	}
	in.Version = cmp.Or(release.OfImage(values.Text("pilot", "image")),
		release.OfImage(":"+cmp.Or(values.Text("pilot", "tag"), values.Text("global", "tag"))),
		release.OfImage(":"+declared))
	// Teams name a revision after its version.
	if dotted := strings.ReplaceAll(in.Revision, "-", "."); strings.HasPrefix(strings.TrimPrefix(dotted, "v"), "1.") {
		in.Version = cmp.Or(in.Version, release.OfImage(":"+dotted))
	}
}

// filled returns a value without the parts that a pipeline has yet to fill in.
func (in *Install) filled(value any) any {
	switch v := value.(type) {
	case string:
		if unfilled.MatchString(v) {
			in.Partial = true
			return nil
		}
	case []any:
		kept := []any{}
		for _, item := range v {
			if item = in.filled(item); item != nil {
				kept = append(kept, item)
			}
		}
		return kept
	case map[string]any:
		kept := map[string]any{}
		for key, item := range v {
			if item = in.filled(item); item != nil {
				kept[key] = item
			}
		}
		return kept
	}
	return value
}

func placed(object api.Object, node splice.Node) api.Object {
	object.File, object.Line = node.File.Name, node.Line()
	return object
}
