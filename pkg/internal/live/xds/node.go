package xds

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const (
	previewName         = mesh.PreviewName
	proxyConfigVariable = "PROXY_CONFIG"
	proxyMetadataField  = "proxyMetadata"
)

// builtInSettings are those of the agent's defaults that istiod may read.
var builtInSettings = mesh.Config{
	"serviceCluster": "istio-proxy", "proxyAdminPort": 15000, "statusPort": 15020, "statNameLength": 189,
	"drainDuration": "45s", "terminationDrainDuration": "5s", "controlPlaneAuthPolicy": "MUTUAL_TLS",
}

type object = map[string]*structpb.Value

// proxyIdentity is how a preview introduces itself to one istiod.
type proxyIdentity struct {
	node *corev3.Node
	role string
	// metadata holds the strings among the node's metadata.
	metadata map[string]string
}

// place is what a pod only gets by running.
type place struct {
	name, node string
	addresses  []string
}

// newProxyIdentity derives the node that the pod's agent would send.
// Mounted is the revision whose mesh config the pod mounts, if any.
func newProxyIdentity(
	pod *corev1.Pod, at place, version release.Version, mounted *mesh.Revision,
) (*proxyIdentity, error) {
	proxy := mesh.Proxy(&pod.Spec)
	env := environment(pod, proxy, at)
	settings, err := proxyConfig(mounted, env[proxyConfigVariable], pod.Annotations["proxy.istio.io/config"])
	if err != nil {
		return nil, err
	}
	for name, value := range settings[proxyMetadataField].GetStructValue().GetFields() {
		if _, set := env[name]; !set {
			env[name] = value.GetStringValue()
		}
	}
	fields, err := declared(env)
	if err != nil {
		return nil, err
	}
	// istiod would answer these by writing a WorkloadEntry.
	delete(fields, "AUTO_REGISTER_GROUP")
	delete(fields, "WORKLOAD_ENTRY")
	// This would select another kind of config than Envoy's.
	if generator := fields["GENERATOR"].GetStringValue(); generator != "" {
		return nil, &Error{"it uses the " + generator + " generator, and not Envoy", "check this workload by hand"}
	}

	text := structpb.NewStringValue
	labels := fields["LABELS"].GetStructValue().GetFields()
	if labels != nil {
		fields["STATIC_LABELS"] = fields["LABELS"]
	}
	discovery := cmp.Or(env["PEER_METADATA_DISCOVERY"], fields["ENABLE_HBONE"].GetStringValue(), "false")
	maps.Copy(fields, object{
		"NAME": text(at.name), "NAMESPACE": text(pod.Namespace), "SERVICE_ACCOUNT": text(pod.Spec.ServiceAccountName),
		"INSTANCE_IPS": text(strings.Join(at.addresses, ",")),
		"LABELS":       withStrings(labels, pod.Labels), "ANNOTATIONS": withStrings(nil, pod.Annotations),
		proxyConfigVariable: structpb.NewStructValue(&structpb.Struct{Fields: settings}),
		"ENVOY_STATUS_PORT": structpb.NewNumberValue(15021), "ENVOY_PROMETHEUS_PORT": structpb.NewNumberValue(15090),
		"ISTIO_VERSION":                 text(cmp.Or(fields["ISTIO_VERSION"].GetStringValue(), version.String())),
		"METADATA_DISCOVERY":            text(discovery),
		"WORKLOAD_IDENTITY_SOCKET_FILE": text(cmp.Or(env["WORKLOAD_IDENTITY_SOCKET_FILE"], "socket")),
	})
	if address := env["DNS_PROXY_ADDR"]; address != "" {
		fields["DNS_PROXY_ADDR"] = text(address)
	}

	p := &proxyIdentity{role: "sidecar", metadata: map[string]string{}}
	for key, value := range fields {
		if s, isString := value.GetKind().(*structpb.Value_StringValue); isString {
			p.metadata[key] = s.StringValue
		}
	}
	domain := pod.Namespace + ".svc.cluster.local"
	for i, arg := range proxy.Args {
		if value, joined := strings.CutPrefix(arg, "--domain="); joined {
			domain = expand(value, env)
		} else if i > 0 && proxy.Args[i-1] == "--domain" {
			domain = expand(arg, env)
		} else if i == 1 && (arg == "router" || arg == "waypoint") {
			p.role = arg
		}
	}
	p.node = &corev3.Node{
		Id:       strings.Join([]string{p.role, at.addresses[0], at.name + "." + pod.Namespace, domain}, "~"),
		Cluster:  cmp.Or(pod.Labels["app"], p.metadata["WORKLOAD_NAME"], mesh.ProxyContainer) + "." + pod.Namespace,
		Metadata: &structpb.Struct{Fields: fields},
		Locality: &corev3.Locality{},
	}
	return p, nil
}

// declared returns the metadata that the environment sets.
func declared(env map[string]string) (object, error) {
	fields := object{}
	// Sorting puts ISTIO_METAJSON_ first, and so going backwards lets it win, as it does in the agent.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(env))) {
		if key, plain := strings.CutPrefix(name, "ISTIO_META_"); plain {
			fields[key] = structpb.NewStringValue(env[name])
		} else if strings.HasPrefix(name, "ISTIO_METAJSON_") {
			more, err := parseObject(env[name])
			if err != nil {
				return nil, &Error{
					"the proxy's variable " + name + " is not a JSON object", "mend it in the pod template",
				}
			}
			maps.Copy(fields, more)
		}
	}
	if ports := fields["POD_PORTS"]; ports != nil {
		fields["POD_PORTS"] = structpb.NewStringValue(strings.Join(strings.Fields(ports.GetStringValue()), ""))
	}
	return fields, nil
}

// proxyConfig lays a revision's defaults, if one is given, and then each layer over the built-in settings.
func proxyConfig(revision *mesh.Revision, layers ...string) (object, error) {
	settings, variables := map[string]any{}, map[string]any{}
	apply := func(layer mesh.Config) {
		maps.Copy(settings, layer)
		metadata, _ := layer[proxyMetadataField].(map[string]any)
		maps.Copy(variables, metadata)
	}
	apply(builtInSettings)
	if revision != nil {
		config, err := revision.Config()
		if err != nil {
			reason := "the mesh config of revision " + revision.Name + " is not YAML"
			return nil, &Error{reason, "mend ConfigMap " + revision.MeshConfigMap.Name}
		}
		apply(config.ProxyDefaults())
	}
	for _, text := range layers {
		layer, err := mesh.ParseProxyConfig(text)
		if err != nil {
			return nil, &Error{"its proxy settings are not a YAML object", "mend the annotation proxy.istio.io/config"}
		}
		apply(layer)
	}
	settings[proxyMetadataField] = variables
	encoded, err := structpb.NewStruct(settings)
	return encoded.GetFields(), err
}

// environment resolves the proxy's variables as the kubelet would. Those from Secrets and ConfigMaps are left out.
func environment(pod *corev1.Pod, proxy *corev1.Container, at place) map[string]string {
	paths := map[string]string{
		"metadata.name": at.name, "metadata.namespace": pod.Namespace, "spec.nodeName": at.node,
		"spec.serviceAccountName": pod.Spec.ServiceAccountName, "status.podIP": at.addresses[0],
	}
	for section, values := range map[string]map[string]string{"labels": pod.Labels, "annotations": pod.Annotations} {
		for key, value := range values {
			paths[fmt.Sprintf("metadata.%s['%s']", section, key)] = value
		}
	}
	env := map[string]string{}
	for _, v := range proxy.Env {
		if v.ValueFrom == nil {
			env[v.Name] = expand(v.Value, env)
		} else if v.ValueFrom.FieldRef != nil {
			env[v.Name] = paths[v.ValueFrom.FieldRef.FieldPath]
		}
	}
	return env
}

var reference = regexp.MustCompile(`\$\([^)]+\)`)

func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if value, set := env[match[2:len(match)-1]]; set {
			return value
		}
		return match
	})
}

func parseObject(text string) (object, error) {
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil || string(data) == "null" {
		return nil, err
	}
	var parsed structpb.Struct
	err = parsed.UnmarshalJSON(data)
	return parsed.GetFields(), err
}

func withStrings(base object, values map[string]string) *structpb.Value {
	fields := object{}
	maps.Copy(fields, base)
	for key, value := range values {
		fields[key] = structpb.NewStringValue(value)
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}
