package proxy

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/podspec"
)

// agentDefaults is the ProxyConfig that pilot-agent starts from.
const agentDefaults = `
binaryPath: /usr/local/bin/envoy
configPath: ./etc/istio/proxy
controlPlaneAuthPolicy: MUTUAL_TLS
discoveryAddress: istiod.istio-system.svc:15012
drainDuration: 45s
proxyAdminPort: 15000
serviceCluster: istio-proxy
statNameLength: 189
statusPort: 15020
terminationDrainDuration: 5s
`

type fields = map[string]*structpb.Value

// identity is who a proxy says it is, and to whom.
type identity struct {
	node *corev3.Node
	// kind is sidecar, router or waypoint.
	kind             string
	version          string
	discoveryAddress string
	delta            bool
}

func (id identity) metadata(key string) string {
	return id.node.GetMetadata().GetFields()[key].GetStringValue()
}

// firstDeltaByDefault is the boundary of release.DeltaXDS, which the lab cannot import.
var firstDeltaByDefault = version.MajorMinor(1, 22)

// usesDelta chooses the protocol as the agent does: by its variable, or else by its version.
func usesDelta(proxyVersion, variable string) bool {
	if chosen, err := strconv.ParseBool(variable); err == nil {
		return chosen
	}
	parsed, err := version.ParseGeneric(proxyVersion)
	return err != nil || parsed.AtLeast(firstDeltaByDefault)
}

// identify derives the xDS node from a pod, as the agent does from its arguments, environment and files.
func identify(pod *corev1.Pod, meshConfig string) (identity, error) {
	container := podspec.Proxy(pod)
	env := podspec.Env(pod, container)
	config, err := proxyConfig(pod, env, meshConfig)
	if err != nil {
		return identity{}, err
	}
	id := identity{
		kind:             container.Args[1],
		version:          podspec.ImageVersion(container.Image),
		discoveryAddress: config["discoveryAddress"].GetStringValue(),
	}
	id.delta = usesDelta(id.version, env["ISTIO_DELTA_XDS"])
	metadata, err := declaredMetadata(config, env)
	if err != nil {
		return identity{}, err
	}

	labels := map[string]string{}
	maps.Copy(labels, pod.Labels)
	delete(labels, "pod-template-hash")
	discoveryHost, _, _ := strings.Cut(id.discoveryAddress, ":")
	text := structpb.NewStringValue
	peerDiscovery := cmp.Or(env["PEER_METADATA_DISCOVERY"], metadata["ENABLE_HBONE"].GetStringValue(), "false")
	pilotNames := &structpb.ListValue{Values: []*structpb.Value{text(discoveryHost)}}
	maps.Copy(metadata, fields{
		"NAME":                  text(pod.Name),
		"NAMESPACE":             text(pod.Namespace),
		"SERVICE_ACCOUNT":       text(pod.Spec.ServiceAccountName),
		"INSTANCE_IPS":          text(pod.Status.PodIP),
		"LABELS":                stringMap(labels),
		"ANNOTATIONS":           stringMap(pod.Annotations),
		"PROXY_CONFIG":          structpb.NewStructValue(&structpb.Struct{Fields: config}),
		"PILOT_SAN":             structpb.NewListValue(pilotNames),
		"ENVOY_STATUS_PORT":     structpb.NewNumberValue(statusPort),
		"ENVOY_PROMETHEUS_PORT": structpb.NewNumberValue(MetricsPort),
		"METADATA_DISCOVERY":    text(peerDiscovery),

		"WORKLOAD_IDENTITY_SOCKET_FILE": text(cmp.Or(env["WORKLOAD_IDENTITY_SOCKET_FILE"], "socket")),
	})
	if metadata["ISTIO_VERSION"] == nil {
		metadata["ISTIO_VERSION"] = text(id.version)
	}
	id.version = metadata["ISTIO_VERSION"].GetStringValue()

	domain := podspec.Flag(podspec.Args(container, env), "domain", pod.Namespace+".svc.cluster.local")
	service := cmp.Or(labels["app"], metadata["WORKLOAD_NAME"].GetStringValue(), "istio-proxy")
	id.node = &corev3.Node{
		Id:            strings.Join([]string{id.kind, pod.Status.PodIP, pod.Name + "." + pod.Namespace, domain}, "~"),
		Cluster:       service + "." + pod.Namespace,
		Metadata:      &structpb.Struct{Fields: metadata},
		Locality:      locality(labels),
		UserAgentName: "envoy",
	}
	return id, nil
}

// proxyConfig lays the mounted mesh defaults, the environment and the annotation over the agent's defaults.
func proxyConfig(pod *corev1.Pod, env map[string]string, meshConfig string) (fields, error) {
	config, err := parseObject(agentDefaults)
	if err != nil {
		return nil, err
	}
	mesh, err := parseObject(meshConfig)
	if err != nil {
		return nil, fmt.Errorf("mesh config: %w", err)
	}
	fromEnv, err := parseObject(env["PROXY_CONFIG"])
	if err != nil {
		return nil, fmt.Errorf("PROXY_CONFIG: %w", err)
	}
	annotated, err := parseObject(pod.Annotations["proxy.istio.io/config"])
	if err != nil {
		return nil, fmt.Errorf("annotation proxy.istio.io/config: %w", err)
	}

	variables := fields{}
	for _, layer := range []fields{mesh["defaultConfig"].GetStructValue().GetFields(), fromEnv, annotated} {
		// A layer replaces whole fields, except that proxyMetadata adds up.
		maps.Copy(config, layer)
		maps.Copy(variables, layer["proxyMetadata"].GetStructValue().GetFields())
	}
	if len(variables) > 0 {
		config["proxyMetadata"] = structpb.NewStructValue(&structpb.Struct{Fields: variables})
	}
	return config, nil
}

// declaredMetadata collects the ISTIO_META_ and ISTIO_METAJSON_ variables.
func declaredMetadata(config fields, env map[string]string) (fields, error) {
	metadata := fields{}
	for name, value := range config["proxyMetadata"].GetStructValue().GetFields() {
		if key, ok := strings.CutPrefix(name, "ISTIO_META_"); ok {
			metadata[key] = value
		}
	}
	for name, value := range env {
		if key, ok := strings.CutPrefix(name, "ISTIO_META_"); ok {
			metadata[key] = structpb.NewStringValue(value)
		}
	}
	for name, value := range env {
		if strings.HasPrefix(name, "ISTIO_METAJSON_") {
			object, err := parseObject(value)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			maps.Copy(metadata, object)
		}
	}
	// The agent sends the port list without the layout that the template gives it.
	if ports := metadata["POD_PORTS"]; ports != nil {
		metadata["POD_PORTS"] = structpb.NewStringValue(strings.Join(strings.Fields(ports.GetStringValue()), ""))
	}
	return metadata, nil
}

func locality(labels map[string]string) *corev3.Locality {
	label := cmp.Or(labels["topology.istio.io/locality"], labels["istio-locality"])
	region, rest, _ := strings.Cut(label, ".")
	zone, subZone, _ := strings.Cut(rest, ".")
	return &corev3.Locality{Region: region, Zone: zone, SubZone: subZone}
}

// parseObject reads a YAML or JSON object. Empty text is an empty object.
func parseObject(text string) (fields, error) {
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	if err != nil || string(asJSON) == "null" {
		return nil, err
	}
	var object structpb.Struct
	if err := protojson.Unmarshal(asJSON, &object); err != nil {
		return nil, err
	}
	return object.GetFields(), nil
}

func stringMap(values map[string]string) *structpb.Value {
	object := make(fields, len(values))
	for key, value := range values {
		object[key] = structpb.NewStringValue(value)
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: object})
}
