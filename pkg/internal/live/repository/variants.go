package repository

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/checkout"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const maxVariants = 500

// environments are folders whose subfolders are alternatives by convention.
var environments = []string{"clusters", "environments", "envs", "overlays"}

// identity is an object's name within one argument. Without a resource it stands for the control plane.
type identity struct {
	argument        int
	resource        *snapshot.Resource
	namespace, name string
}

type digest = [sha256.Size]byte

func digestOf(value any) digest {
	text, _ := json.Marshal(value) // It was read from JSON.
	return sha256.Sum256(text)
}

// rivalry is what keeps units apart.
type rivalry struct {
	// claims are a unit's copies of what other units have too.
	claims map[*unit]map[identity]digest
	// rivals are the names of folders that are alternatives, such as staging and prod, wherever they occur.
	rivals map[string]map[string]bool
}

// variantsOf returns sets without rivals, which between them hold every unit. Each is as full as it can be.
func variantsOf(units []*unit) (variants []Variant, _ error) {
	r := rivalryOf(units)
	covered := map[*unit]bool{}
	for _, seed := range units {
		if covered[seed] {
			continue
		}
		members := r.around(seed, units, covered)
		more, err := assemble(members)
		if err != nil {
			return nil, err
		}
		if variants = append(variants, more...); len(variants) > maxVariants {
			return nil, fmt.Errorf("objects of one name differ in more than the limit of %d ways; "+
				"give the folders of fewer clusters", maxVariants)
		}
		for _, u := range members {
			covered[u] = true
		}
	}
	return variants, nil
}

func (u *unit) identify(o files.Object) identity {
	return identity{u.argument, o.Resource, o.GetNamespace(), o.GetName()}
}

// takeShadowed takes out the objects that a later, different one of their name would replace.
func takeShadowed(content *files.Content) (shadowed []files.Object) {
	var u unit
	last := map[identity]files.Object{}
	for _, o := range content.Objects {
		last[u.identify(o)] = o
	}
	content.Objects = slices.DeleteFunc(content.Objects, func(o files.Object) bool {
		later := last[u.identify(o)]
		differs := later != o && !o.Saved && digestOf(later.Object) != digestOf(o.Object)
		if differs {
			shadowed = append(shadowed, o)
		}
		return differs
	})
	return shadowed
}

// overridden names the manifests for which a later argument has another object of that name.
func overridden(units []*unit) (skipped []api.SkippedFile) {
	if !slices.ContainsFunc(units, func(u *unit) bool { return u.places != nil }) {
		return nil
	}
	type copyOf struct {
		argument int
		object   files.Object
	}
	last := map[identity]copyOf{}
	for _, u := range slices.Backward(units) {
		for i, o := range u.content.Objects {
			id := identity{resource: o.Resource, namespace: o.GetNamespace(), name: o.GetName()}
			switch later, has := last[id]; {
			case !has:
				last[id] = copyOf{u.argument, o}
			case later.argument > u.argument && u.places != nil && digestOf(later.object.Object) != digestOf(o.Object):
				skipped = append(skipped,
					api.SkippedFile{Path: u.places[i].File, Line: u.places[i].Line, Reason: api.SkipOverridden})
			}
		}
	}
	return skipped
}

// controlPlanes tells units apart by what they install. It is nil for one that installs nothing.
func (u *unit) controlPlanes() (all []string) {
	for _, in := range u.installs {
		all = append(all, in.Version.String(), string(in.Settings.YAML()))
	}
	for _, o := range u.content.Objects {
		if d, ok := o.Object.(*appsv1.Deployment); ok && u.places != nil && d.Labels["app"] == "istiod" {
			all = append(all, d.Namespace, d.Name)
		}
	}
	return all
}

func rivalryOf(units []*unit) rivalry {
	r := rivalry{claims: map[*unit]map[identity]digest{}, rivals: map[string]map[string]bool{}}
	copies := map[identity]int{}
	for _, u := range units {
		for _, o := range u.content.Objects {
			copies[u.identify(o)]++
		}
	}
	// A slot is a path with one folder left open. Those that fill it with differing copies are alternatives.
	type slot struct {
		identity
		before, after string
	}
	slots := map[slot]map[string]digest{}
	fill := func(s slot, folder string, d digest) {
		if slots[s] == nil {
			slots[s] = map[string]digest{}
		}
		slots[s][folder] = d
	}
	for _, u := range units {
		claims := map[identity]digest{}
		for _, o := range u.content.Objects {
			if copies[u.identify(o)] > 1 {
				claims[u.identify(o)] = digestOf(o.Object)
			}
		}
		if planes := u.controlPlanes(); planes != nil {
			claims[identity{argument: u.argument}] = digestOf(planes)
		}
		r.claims[u] = claims
		for i, folder := range u.folders {
			before, after := strings.Join(u.folders[:i], "/"), strings.Join(u.folders[i+1:], "/")
			for id, d := range claims {
				fill(slot{id, before, after}, folder, d)
			}
			if i > 0 && slices.Contains(environments, u.folders[i-1]) && !isShared(folder) {
				fill(slot{before: before, after: "*"}, folder, digestOf(folder))
			}
		}
	}
	for _, folders := range slots {
		for a, one := range folders {
			for b, other := range folders {
				if one != other {
					if r.rivals[a] == nil {
						r.rivals[a] = map[string]bool{}
					}
					r.rivals[a][b] = true
				}
			}
		}
	}
	return r
}

func isShared(folder string) bool {
	return slices.Contains([]string{"base", "common", "shared", "all"}, strings.TrimLeft(folder, "_"))
}

// around returns the seed and all that fits with it, in the order of units. What is near it, or still to be judged,
// has the first choice.
func (r rivalry) around(seed *unit, units []*unit, covered map[*unit]bool) []*unit {
	closeness := map[*unit]int{seed: 1 << 20}
	for _, u := range units {
		for _, folder := range u.folders {
			if slices.Contains(seed.folders, folder) {
				closeness[u]++
			}
		}
		if !covered[u] {
			closeness[u] += 1 << 10
		}
	}
	candidates := slices.Clone(units)
	slices.SortStableFunc(candidates, func(a, b *unit) int { return cmp.Compare(closeness[b], closeness[a]) })
	taken, barred, entered, chosen := map[identity]digest{}, map[string]bool{}, map[string]bool{}, map[*unit]bool{}
	for _, u := range candidates {
		fits := !slices.ContainsFunc(u.folders, func(folder string) bool { return barred[folder] && !entered[folder] })
		for id, d := range r.claims[u] {
			other, has := taken[id]
			fits = fits && (!has || other == d)
		}
		if chosen[u] = fits; !fits {
			continue
		}
		for id, d := range r.claims[u] {
			taken[id] = d
		}
		for _, folder := range u.folders {
			if !entered[folder] {
				entered[folder] = true
				for rival := range r.rivals[folder] {
					barred[rival] = true
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return !chosen[u] })
}

// assemble gives one variant, or one for each control plane where a unit declares several.
func assemble(units []*unit) ([]Variant, error) {
	var contents []*files.Content
	var installs []checkout.Install
	places, placedBy := map[api.Object][]api.Object{}, map[api.Object]int{}
	installedBy := -1
	for _, u := range units {
		contents = append(contents, u.content)
		for _, place := range u.places {
			ref := api.Object{Kind: place.Kind, Namespace: place.Namespace, Name: place.Name}
			if placedBy[ref] != u.argument {
				places[ref] = nil
			}
			places[ref], placedBy[ref] = append(places[ref], place), u.argument
		}
		if len(u.installs) > 0 && u.argument > installedBy {
			installs, installedBy = u.installs, u.argument
		}
	}
	s, err := files.Merge(contents...)
	if err != nil {
		return nil, err
	}
	if len(installs) == 0 {
		return []Variant{{Snapshot: s, Places: places}}, nil
	}
	variants := make([]Variant, len(installs))
	for i := range installs {
		variants[i] = Variant{Snapshot: s, Install: &installs[i], Places: places}
	}
	return variants, nil
}
