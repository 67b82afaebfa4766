package envoy

import (
	"fmt"
	"slices"
)

// Saved is a config dump in a file. Name is only for errors.
type Saved struct {
	Name string
	Data []byte
}

// ReadPair reads two dumps, either of which may be a part, and cuts both down to what they have in common.
// It also returns the kinds that only one of them holds.
func ReadPair(saved [2]Saved, endpoints bool) (configs [2]*Config, leftOut []Type, err error) {
	var dumps [2]*dump
	for i, file := range saved {
		if dumps[i], err = readDump(file.Name, file.Data); err != nil {
			return configs, nil, err
		}
	}
	dumps[0].alignStatic(dumps[1])
	dumps[1].alignStatic(dumps[0])
	configs = [2]*Config{dumps[0].config(), dumps[1].config()}
	for _, kind := range []Type{Listener, Route, Cluster, Extension, Endpoints} {
		wanted := kind != Endpoints || endpoints
		if wanted && dumps[0].shows(kind) && dumps[1].shows(kind) {
			continue
		}
		if wanted && len(configs[0].Of(kind))+len(configs[1].Of(kind)) > 0 {
			leftOut = append(leftOut, kind)
		}
		configs = [2]*Config{configs[0].Without(kind), configs[1].Without(kind)}
	}
	if len(configs[0].Resources)+len(configs[1].Resources) > 0 {
		return configs, leftOut, nil
	}
	fix := "save both in the same way"
	if !endpoints && dumps[0].shows(Endpoints) && dumps[1].shows(Endpoints) {
		fix = "to compare their endpoints, add --endpoints"
	}
	return configs, nil, fmt.Errorf("%s and %s have no kind of config in common; %s", saved[0].Name, saved[1].Name, fix)
}

// shows reports whether a resource of that kind would be in the dump. Envoy adds endpoints only when asked.
func (d *dump) shows(kind Type) bool { return d.holds[kind] || d.whole && kind != Endpoints }

// alignStatic keeps the static resources of a part from reading as a difference from the other dump.
func (d *dump) alignStatic(other *dump) {
	static := NewConfig(other.static)
	isStatic := func(r *Resource) bool { return static.Get(r.Type, r.Name) != nil }
	switch {
	case d.unsorted:
		d.resources = slices.DeleteFunc(d.resources, isStatic)
	case d.onlyStatic && !d.whole && slices.ContainsFunc(d.resources, isStatic):
		other.resources = other.static
	}
}
