package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

const (
	howToDump    = "save a dump with: istioctl proxy-config all POD -o json"
	wasmHTTPType = "envoy.extensions.filters.http.wasm.v3.Wasm"
)

var errZtunnel = errors.New("this is a ztunnel dump, and ztunnel has no Envoy config to compare; " +
	"use the dump of a sidecar, gateway or waypoint")

// section says where a part of a dump keeps the resources in use. Static, warming and draining ones are elsewhere.
type section struct {
	kind Type
	list string
	path []string
}

var sections = map[string]section{
	"envoy.admin.v3.ListenersConfigDump": {Listener, "dynamic_listeners", []string{"active_state", "listener"}},
	"envoy.admin.v3.ClustersConfigDump":  {Cluster, "dynamic_active_clusters", []string{"cluster"}},
	"envoy.admin.v3.RoutesConfigDump":    {Route, "dynamic_route_configs", []string{"route_config"}},
	"envoy.admin.v3.EcdsConfigDump":      {Extension, "ecds_filters", []string{"ecds_filter"}},
	"envoy.admin.v3.EndpointsConfigDump": {Endpoints, "dynamic_endpoint_configs", []string{"endpoint_config"}},
}

// ReadDump reads a config dump from Envoy, istiod or istioctl, as JSON or YAML. Name is only for errors.
func ReadDump(name string, data []byte) (*Config, error) {
	data, err := decode.Text(name, data, MaxDumpSize)
	if err != nil {
		return nil, err
	}
	tree, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	config, err := readTree(tree)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return config, nil
}

func readTree(tree any) (*Config, error) {
	parts, isDump := at(tree, "configs").([]any)
	if !isDump {
		has := func(key string) bool { return at(tree, key) != nil }
		if has("workloads") && (has("services") || has("certificates") || has("policies")) {
			return nil, errZtunnel
		}
		return nil, errors.New(`not a config dump, as it has no "configs" list; ` + howToDump)
	}
	var d dump
	for _, part := range parts {
		if err := d.readPart(part); err != nil {
			return nil, err
		}
	}
	for _, filter := range d.bareWasm {
		name := d.extensionName(text(filter, "config", "name"))
		if err := d.add(Extension, object{"name": name, "typed_config": filter}); err != nil {
			return nil, err
		}
	}
	if len(d.resources) == 0 {
		return nil, errors.New("the dump holds no listeners, routes or clusters from istiod; " +
			"check that the proxy is connected, and save it again")
	}
	config := NewConfig(d.resources)
	config.Rejected, config.Identity = d.rejected, d.identity
	return config, nil
}

type dump struct {
	resources []*Resource
	// bareWasm holds the Wasm filters that istiod's dump took out of their named wrappers.
	bareWasm []any
	rejected map[string]string
	identity Identity
}

func (d *dump) readPart(part any) error {
	name := typeName(text(part, "@type"))
	if kind, isResource := typeOf(name); isResource {
		return d.add(kind, part)
	}
	switch {
	case name == wasmHTTPType:
		return d.add(Extension, part)
	case strings.HasPrefix(name, "istio.workload."):
		return errZtunnel
	case name == "envoy.admin.v3.BootstrapConfigDump":
		d.identity = identify(at(part, "bootstrap", "node"))
	}
	s, compared := sections[name]
	if !compared {
		return nil
	}
	if list := at(part, s.list); list != nil && items(list) == nil {
		return fmt.Errorf("%s is not a list; save the dump again", s.list)
	}
	for _, entry := range items(part, s.list) {
		resource := at(entry, s.path...)
		if failure := at(entry, "error_state"); failure != nil {
			if d.rejected == nil {
				d.rejected = map[string]string{}
			}
			failed := text(failure, "failed_configuration", "name")
			name := cmp.Or(text(entry, "name"), text(resource, "name"), failed, string(s.kind))
			d.rejected[name] = redactText(text(failure, "details"))
		}
		if resource == nil {
			continue
		}
		if err := d.add(s.kind, resource); err != nil {
			return err
		}
	}
	return nil
}

func (d *dump) add(kind Type, resource any) error {
	if kind == Extension && typeName(text(resource, "@type")) == wasmHTTPType {
		d.bareWasm = append(d.bareWasm, resource)
		return nil
	}
	tree, _ := resource.(object)
	r, err := newResource(kind, tree)
	if err != nil {
		// Envoy leaves the name out of the endpoints of some clusters that do not use EDS.
		if kind == Endpoints {
			return nil
		}
		return fmt.Errorf("%w; save the dump again", err)
	}
	d.resources = append(d.resources, r)
	return nil
}

// extensionName finds the name under which the listeners ask for a Wasm plugin.
func (d *dump) extensionName(plugin string) string {
	for _, r := range d.resources {
		names := r.Refers[Extension]
		namesPlugin := func(name string) bool { return name == plugin || strings.HasSuffix(name, "/"+plugin) }
		if i := slices.IndexFunc(names, namesPlugin); i >= 0 {
			return names[i]
		}
	}
	return plugin
}

// identify reads a node, whose id is ROLE~IP~POD.NAMESPACE~DOMAIN.
func identify(node any) Identity {
	metadata := at(node, "metadata")
	id := Identity{
		Pod: text(metadata, "NAME"), Namespace: text(metadata, "NAMESPACE"), Version: text(metadata, "ISTIO_VERSION"),
		Revision: cmp.Or(text(metadata, "ANNOTATIONS", "istio.io/rev"), text(metadata, "LABELS", "istio.io/rev")),
	}
	addresses := text(metadata, "INSTANCE_IPS")
	if parts := strings.Split(text(node, "id"), "~"); len(parts) == 4 {
		id.Role, addresses = parts[0], cmp.Or(addresses, parts[1])
		if dot := strings.LastIndexByte(parts[2], '.'); dot >= 0 {
			id.Pod, id.Namespace = cmp.Or(id.Pod, parts[2][:dot]), cmp.Or(id.Namespace, parts[2][dot+1:])
		}
	}
	if addresses != "" {
		id.IPs = strings.Split(addresses, ",")
	}
	return id
}
