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
	adminPrefix  = "envoy.admin.v3."
	wasmHTTPType = "envoy.extensions.filters.http.wasm.v3.Wasm"
)

var errZtunnel = errors.New("this is a ztunnel dump, and ztunnel has no Envoy config to compare; " +
	"use the dump of a sidecar, gateway or waypoint")

// section says where a part of a dump keeps its resources. Warming and draining ones are elsewhere.
type section struct {
	kind Type
	// list holds those in use, each at path. The entries of static have theirs at the path's last key.
	list, static string
	path         []string
}

var sections = map[string]section{
	"ListenersConfigDump": {Listener, "dynamic_listeners", "static_listeners", []string{"active_state", "listener"}},
	"ClustersConfigDump":  {Cluster, "dynamic_active_clusters", "static_clusters", []string{"cluster"}},
	"RoutesConfigDump":    {Route, "dynamic_route_configs", "static_route_configs", []string{"route_config"}},
	"EcdsConfigDump":      {Extension, "ecds_filters", "", []string{"ecds_filter"}},
	"EndpointsConfigDump": {
		Endpoints, "dynamic_endpoint_configs", "static_endpoint_configs", []string{"endpoint_config"},
	},
}

// ReadDump reads a config dump from Envoy, istiod or istioctl, as JSON or YAML. Name is only for errors.
func ReadDump(name string, data []byte) (*Config, error) {
	d, err := readDump(name, data)
	if err != nil {
		return nil, err
	}
	return d.config(), nil
}

func readDump(name string, data []byte) (*dump, error) {
	data, err := decode.Text(name, data, MaxDumpSize)
	if err != nil {
		return nil, err
	}
	tree, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d := &dump{holds: map[Type]bool{}}
	if err := d.read(tree); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return d, nil
}

type dump struct {
	resources []*Resource
	// static are those of the bootstrap. They stand in for the resources of an Envoy that has no control plane.
	static []*Resource
	// bareWasm holds the Wasm filters that istiod's dump took out of their named wrappers.
	bareWasm []any
	rejected map[string]string
	identity Identity
	// holds has the kinds that the dump would show. One with a bootstrap is whole.
	holds map[Type]bool
	whole bool
	// managed is set where the bootstrap names a control plane.
	managed bool
	// unsorted is set for istioctl's lists, which do not tell static resources from the others.
	unsorted, onlyStatic bool
}

func (d *dump) read(tree any) error {
	parts, err := d.partsOf(tree)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if err := d.readPart(part); err != nil {
			return err
		}
	}
	for _, filter := range d.bareWasm {
		name := d.extensionName(text(filter, "config", "name"))
		if err := d.add(Extension, object{"name": name, "typed_config": filter}); err != nil {
			return err
		}
	}
	if len(d.resources) == 0 && !d.managed {
		d.resources, d.static, d.onlyStatic = d.static, nil, true
	}
	if len(d.resources) == 0 {
		return errors.New("the dump holds no listeners, routes or clusters from istiod; " +
			"check that the proxy is connected, and save it again")
	}
	return nil
}

func (d *dump) config() *Config {
	config := NewConfig(d.resources)
	config.Rejected, config.Identity = d.rejected, d.identity
	return config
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
	case name == adminPrefix+"BootstrapConfigDump":
		d.identity, d.whole = identify(at(part, "bootstrap", "node")), true
		d.managed = at(part, "bootstrap", "dynamic_resources") != nil
	}
	// Asked with ?resource=, Envoy gives the entries of one list, whose type is nested in that of their section.
	outer, entry, isEntry := strings.Cut(strings.TrimPrefix(name, adminPrefix), ".")
	s, compared := sections[outer]
	switch {
	case !compared:
		return nil
	case strings.HasPrefix(entry, "Static"):
		part = object{s.static: []any{part}}
	case isEntry:
		part = object{s.list: []any{part}}
	}
	return d.readSection(s, part)
}

func (d *dump) readSection(s section, part any) error {
	d.holds[s.kind] = true
	if list := at(part, s.list); list != nil && items(list) == nil {
		return fmt.Errorf("%s is not a list; save the dump again", s.list)
	}
	for _, entry := range items(part, s.static) {
		tree, _ := at(entry, s.path[len(s.path)-1]).(object)
		if r, err := newResource(s.kind, named(s.kind, tree)); err == nil {
			d.static = append(d.static, r)
		}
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
	d.holds[kind] = true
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
