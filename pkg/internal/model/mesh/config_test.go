package mesh

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func configOf(text string) (Config, error) {
	return (&Revision{MeshConfigMap: &corev1.ConfigMap{Data: map[string]string{"mesh": text}}}).Config()
}

func TestConfigHasOneSpelling(t *testing.T) {
	for written, read := range map[string]string{
		"default_config: {proxy_metadata: {my_key: a}}":  "defaultConfig: {proxyMetadata: {my_key: a}}",
		"{root_namespace: a, rootNamespace: b}":          "rootNamespace: b",
		"{mesh_mTLS: {}, no_such_key: {status_port: 1}}": "{meshMTLS: {}, no_such_key: {status_port: 1}}",
		"{default_config: 1, extension_providers: x}":    "{defaultConfig: 1, extensionProviders: x}",
		"": "",

		`extension_providers: [{envoy_file_access_log: {log_format: {labels: {fields: {a: {string_value: b}}}}}}]`: `
extensionProviders: [{envoyFileAccessLog: {logFormat: {labels: {fields: {a: {string_value: b}}}}}}]`,
	} {
		var want Config
		if err := yaml.Unmarshal([]byte(read), &want); err != nil {
			t.Fatal(err)
		}
		got, err := configOf(written)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", written, err, diff)
		}
	}
}

func TestConfigMustBeAMap(t *testing.T) {
	for _, text := range []string{"{", "[a]", "a"} {
		if config, err := configOf(text); err == nil {
			t.Errorf("%s: got %v", text, config)
		}
	}
}

func TestDiscoverySelectors(t *testing.T) {
	config, err := configOf("discovery_selectors: [{matchLabels: {my_team: a}}]")
	want := []*metav1.LabelSelector{{MatchLabels: map[string]string{"my_team": "a"}}}
	if diff := cmp.Diff(want, config.DiscoverySelectors()); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
