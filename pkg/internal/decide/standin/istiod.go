package standin

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Mark is the name of an unused extension provider in the mesh config that a twin is served. An istiod that turns
// a mesh config down runs on with its defaults, and only the lack of the mark tells.
const Mark = madeUpName

const sharedConfigVariable = "SHARED_MESH_CONFIG"

// SharedConfig names the ConfigMap that a revision lays its own mesh config over, or is "".
func SharedConfig(r *mesh.Revision) string {
	if r.Istiod() == nil {
		return ""
	}
	name, _ := mesh.Env(r.Istiod(), sharedConfigVariable)
	return name
}

// meshConfigMap takes out of a mesh config whatever istiod would connect to. Other ConfigMaps stay as they are.
func (w *World) meshConfigMap(m *mesh.Mesh, configMap *corev1.ConfigMap) *corev1.ConfigMap {
	own := slices.ContainsFunc(m.Revisions, func(r *mesh.Revision) bool { return r.MeshConfigMap == configMap })
	if _, has := configMap.Data["mesh"]; !has && !own {
		return configMap
	}
	config, err := (&mesh.Revision{MeshConfigMap: configMap}).Config()
	if err != nil {
		return configMap
	}
	served := mesh.Config{}
	maps.Copy(served, config)
	for _, key := range []string{"configSources", "caCertificates"} {
		if text := string(encode(served[key])); strings.Contains(text, "xds://") || strings.Contains(text, "fs://") {
			w.CannotModel(snapshot.ConfigMaps.Ref(configMap), "a twin does not read its "+key, LookLive)
		} else if !strings.Contains(text, "spiffeBundleUrl") {
			continue
		} else {
			w.StandsIn("No %s, as istiod would fetch them", key)
		}
		delete(served, key)
	}
	if providers, isList := served["extensionProviders"].([]any); own &&
		(isList || served["extensionProviders"] == nil) {
		served["extensionProviders"] = append(providers, map[string]any{"name": Mark, "prometheus": struct{}{}})
	}
	changed := configMap.DeepCopy()
	changed.Data = labels.Merge(changed.Data, labels.Set{"mesh": string(encode(served))})
	return changed
}

// LookLive is the way to see what a twin cannot.
const LookLive = "after canary, run proxy-diff without --to"

// Launch is the part of istiod's command line and environment that decides what it sends to proxies.
type Launch struct {
	Args   []string
	Env    map[string]string
	Domain string
}

var (
	// outward matches the variables with which istiod, or Go, would reach beyond the twin.
	outward = regexp.MustCompile(
		`(?i)^(LD_|OTEL_|KUBERNETES_|GRPC_|SSL_CERT_|GO[A-Z]+$|TMPDIR$)|^(HTTPS?|NO|ALL)_PROXY$|` +
			`KUBECONFIG|^(JWT_RULE|TOKEN_ISSUER|ROOT_CA_DIR|EXTERNAL_CA|SPIFFE_BUNDLE_ENDPOINTS|USE_REMOTE_CERTS|` +
			`LOCAL_CLUSTER_SECRET_WATCHER|ISTIOD_CUSTOM_HOST)$`,
	)
	keptFlags = []string{"domain", "clusterID", "clusterAliases"}
	// fileFlags give istiod config that is no Kubernetes object.
	fileFlags = []string{"meshConfig", "networksConfig", "configDir"}
)

// Launch reads a revision's Deployment. That may come from anyone's files, so of its flags only a few are passed on.
func (w *World) Launch(r *mesh.Revision) Launch {
	istiod := r.Istiod()
	l := Launch{Env: map[string]string{"POD_NAMESPACE": w.IstioNamespace, "REVISION": r.Name}, Domain: "cluster.local"}
	for _, v := range istiod.Env {
		switch from := ptr.Deref(v.ValueFrom, corev1.EnvVarSource{}); {
		case outward.MatchString(v.Name):
		case v.ValueFrom == nil:
			l.Env[v.Name] = v.Value
		case from.ConfigMapKeyRef != nil || from.SecretKeyRef != nil:
			w.CannotModel(r.Ref(), "its variable "+v.Name+" comes from a ConfigMap or Secret", LookLive)
		}
	}
	if len(istiod.EnvFrom) > 0 {
		w.CannotModel(r.Ref(), "some of its variables come from a ConfigMap or Secret", LookLive)
	}
	if name := SharedConfig(r); name != "" && snapshot.ConfigMaps.Get(w.Snapshot, w.IstioNamespace, name) == nil {
		w.CannotModel(api.Object{Kind: snapshot.ConfigMaps.Kind, Namespace: w.IstioNamespace, Name: name},
			"revision "+r.Name+" takes mesh config from it, and it was not seen",
			"make it readable; in manifests, give it the label "+mesh.RevisionLabel)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags, flags.Usage = true, func() {}
	for _, name := range slices.Concat(keptFlags, fileFlags) {
		flags.StringArray(name, nil, "")
	}
	_ = flags.ParseAll(istiod.Args, func(flag *pflag.Flag, value string) error { // Real istiod would not start.
		if slices.Contains(fileFlags, flag.Name) {
			w.CannotModel(r.Ref(), "its flag --"+flag.Name+" names a file that a twin lacks", LookLive)
			return nil
		}
		if l.Args = append(l.Args, "--"+flag.Name+"="+value); flag.Name == "domain" {
			l.Domain = value
		}
		return nil
	})
	return l
}
