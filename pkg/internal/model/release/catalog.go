package release

import (
	"embed"
	"fmt"
	"slices"
	"sync"

	"sigs.k8s.io/yaml"
)

// Catalog is what is known about Istio's releases. Its readers share the tables, and must not change them.
type Catalog struct {
	// Minors and GatewayKinds are oldest first.
	Minors       []Facts
	GatewayKinds []GatewayKind
	// MeshFields are the keys that came or went. Any other key of the schema is valid in every known minor.
	MeshFields []MeshField
}

//go:embed data/*.yaml
var data embed.FS

var embedded = sync.OnceValue(func() Catalog {
	return Catalog{table[Facts]("minors"), table[GatewayKind]("gatewayapi"), table[MeshField]("meshfields")}
})

func table[Row any](name string) []Row {
	var rows []Row
	text, err := data.ReadFile("data/" + name + ".yaml")
	if err == nil {
		err = yaml.UnmarshalStrict(text, &rows)
	}
	if err != nil {
		panic(fmt.Sprintf("embedded release data %s: %v", name, err))
	}
	return rows
}

// Embedded returns the catalog that this build ships with.
func Embedded() Catalog { return embedded() }

// Oldest returns the first minor that the catalog has facts about.
func (c Catalog) Oldest() Version { return c.Minors[0].Version() }

// Newest returns the last minor that the catalog has facts about.
func (c Catalog) Newest() Version { return c.Minors[len(c.Minors)-1].Version() }

// FactsOf returns the facts about a version's minor, if there are any.
func (c Catalog) FactsOf(v Version) (Facts, bool) {
	i := slices.IndexFunc(c.Minors, func(f Facts) bool { return f.Version().Admits(v) })
	if i < 0 {
		return Facts{}, false
	}
	return c.Minors[i], true
}

// Crossed returns the known minors above from, up to and including to.
func (c Catalog) Crossed(from, to Version) []Facts {
	return slices.DeleteFunc(slices.Clone(c.Minors), func(f Facts) bool {
		return from.atLeast(f.Minor, 0) || !to.atLeast(f.Minor, 0)
	})
}

// GatewayKindAt returns how a version of Istio reads a kind, if it does.
func (c Catalog) GatewayKindAt(v Version, kind string) (GatewayKind, bool) {
	for _, k := range slices.Backward(c.GatewayKinds) {
		if k.Kind == kind && v.atLeast(k.Since, 0) {
			return k, k.Version != ""
		}
	}
	return GatewayKind{}, false
}
