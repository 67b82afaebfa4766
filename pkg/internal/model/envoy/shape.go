package envoy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// partsOf turns each shape that a dump is saved in into the list that Envoy calls configs.
func (d *dump) partsOf(tree any) ([]any, error) {
	if has := func(key string) bool { return at(tree, key) != nil }; has("workloads") &&
		(has("services") || has("certificates") || has("policies")) {
		return nil, errZtunnel
	}
	switch found := dumpsIn(tree); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("it holds %d dumps; save each in a file of its own", len(found))
	}
	list, isList := tree.([]any)
	if !isList {
		list = []any{tree}
	}
	if slices.ContainsFunc(list, func(part any) bool { return text(part, "@type") != "" }) {
		return list, nil
	}
	// istioctl leaves out the type, both of a section and of the resources in a list.
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		if s := sections[name]; at(tree, s.list) != nil {
			return []any{withType(tree.(object), adminPrefix+name)}, nil
		}
	}
	kind := kindOf(list)
	if kind == "" {
		return nil, errors.New("not a config dump, nor a list of clusters, listeners or routes; " + howToDump)
	}
	d.unsorted = true
	var parts []any
	for _, item := range list {
		if resource, isObject := item.(object); isObject {
			parts = append(parts, withType(named(kind, resource), TypeURL(kind)))
		} else {
			return nil, fmt.Errorf("an entry of the list is no %s; save it again", kind)
		}
	}
	return parts, nil
}

// dumpsIn also finds those that a script has filed under keys, such as their namespace and pod.
func dumpsIn(tree any) (found [][]any) {
	if parts, isDump := at(tree, "configs").([]any); isDump {
		return [][]any{parts}
	}
	children, _ := tree.([]any)
	if o, isObject := tree.(object); isObject {
		children = slices.Collect(maps.Values(o))
	}
	for _, child := range children {
		// A resource may have a field of that name too.
		if text(child, "@type") == "" && text(child, "name") == "" || at(child, "configs") != nil {
			found = append(found, dumpsIn(child)...)
		}
	}
	return slices.DeleteFunc(found, func(parts []any) bool { return len(parts) == 0 || text(parts[0], "@type") == "" })
}

// kindOf returns the kind whose fields the resources have, or nothing if none stands out.
func kindOf(list []any) (best Type) {
	most := 0
	for kind := range prototypes {
		fields, fit := kind.descriptor().Fields(), 0
		for _, item := range list {
			resource, _ := item.(object)
			for key := range resource {
				switch {
				case key == "name":
				case fields.ByName(protoreflect.Name(key)) != nil || fields.ByJSONName(key) != nil:
					fit++
				default:
					fit--
				}
			}
		}
		if fit > most {
			best, most = kind, fit
		} else if fit == most {
			best = ""
		}
	}
	return best
}

func withType(tree object, name string) object {
	tree["@type"] = name
	return tree
}

// named gives a name to a static listener or route, which need not have one.
func named(kind Type, tree object) object {
	if tree == nil || text(tree, "name") != "" {
		return tree
	}
	switch hosts := items(tree, "virtual_hosts"); {
	case kind == Listener:
		socket := at(tree, "address", "socket_address")
		tree["name"] = fmt.Sprintf("%s%s_%v", text(tree, "address", "pipe", "path"), text(socket, "address"),
			at(socket, "port_value"))
	case kind == Route && len(hosts) > 0:
		tree["name"] = text(hosts[0], "name")
	}
	return tree
}
