package settings

import (
	"bytes"
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func request(t *testing.T, document string) Request {
	t.Helper()
	r := Request{Revision: "next", IstioNamespace: "mesh"}
	if document != "" {
		var err error
		r.Overlay, err = overlay.Parse([]overlay.File{{Name: "istio.yaml", Data: []byte(document)}}, nil)
		must(t, err)
	}
	return r
}

func TestCutKeepsCNIInjection(t *testing.T) {
	for _, tt := range []struct {
		document  string
		cni, want bool
	}{
		{"", false, false},
		{"", true, true},
		{"spec: {profile: ambient}", false, true},
		{"spec: {profile: ambient, components: {cni: {enabled: false}}}", false, false},
		{"spec: {components: {cni: {enabled: true}}}", false, true},
		{"spec: {components: {cni: {enabled: true}}, values: {pilot: {cni: {enabled: false}}}}", false, false},
	} {
		r := request(t, tt.document)
		r.CNI = tt.cni
		cut, err := r.ControlPlane()
		must(t, err)
		if got, _ := cut.Get("spec", "unvalidatedValues", "pilot", "cni", "enabled"); (got == true) != tt.want {
			t.Errorf("%q with CNI %v: pilot.cni.enabled = %v", tt.document, tt.cni, got)
		}
	}
	older := request(t, "spec: {profile: ambient}")
	older.Version = release.Version{Major: 1, Minor: 21}
	cut, err := older.ControlPlane()
	must(t, err)
	if got, _ := cut.Get("spec", "unvalidatedValues", "istio_cni", "enabled"); got != true {
		t.Errorf("for 1.21: istio_cni.enabled = %v", got)
	}
	_, err = request(t, "pilot: {replicaCount: 2}").ControlPlane()
	if err == nil || !strings.Contains(err.Error(), "Helm values") {
		t.Errorf("error = %v, want one about Helm values", err)
	}
}

func TestCutLeavesNothingSharedOn(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	base := request(t, "spec: {meshConfig: {accessLogFile: /dev/stdout}}")
	settings := []struct {
		path  string
		value any
	}{
		{"revision", "old"}, {"namespace", "old"}, {"values.revision", "old"}, {"unvalidatedValues.revision", "old"},
		{"values.revisionTags", []string{"old"}}, {"unvalidatedValues.revisionTags", []string{"old"}},
		{"values.defaultRevision", "old"}, {"values.global.istioNamespace", "old"},
		{"components.cni.enabled", true}, {"components.ztunnel.enabled", true},
		{"components.ingressGateways", []any{map[string]any{"name": "old"}}},
		{"components.egressGateways", []any{map[string]any{"name": "old", "enabled": true}}},
		{"values.gateways.istio-ingressgateway.enabled", true},
		{"unvalidatedValues.gateways.istio-egressgateway.enabled", true},
	}
	rapid.Check(t, func(t *rapid.T) {
		r := base
		for _, setting := range settings {
			if rapid.Bool().Draw(t, setting.path) {
				r.Overlay = r.Overlay.With(setting.value, strings.Split("spec."+setting.path, ".")...)
			}
		}
		given := r.Overlay.YAML()
		cut, err := r.ControlPlane()
		if err != nil {
			t.Fatal(err)
		}
		rest := string(cut.With(nil, "spec", "unvalidatedValues", "pilot", "cni").YAML())
		if strings.Contains(rest, "old") || strings.Contains(rest, "true") || !strings.Contains(rest, "/dev/stdout") {
			t.Fatalf("cut to:\n%s", rest)
		}
		if !bytes.Equal(given, r.Overlay.YAML()) {
			t.Fatal("the user's overlay was changed")
		}
	})
}

// istioctl rejects a component that it does not know, even one that is turned off.
func TestCutNamesZtunnelOnlyWhereItExists(t *testing.T) {
	for minor, want := range map[int]bool{16: false, 17: false, 18: true, 31: true} {
		r := request(t, "")
		r.Version = release.Version{Major: 1, Minor: minor}
		cut, err := r.ControlPlane()
		must(t, err)
		if got := has(cut, "spec", "components", "ztunnel"); got != want {
			t.Errorf("1.%d: has components.ztunnel = %v", minor, got)
		}
	}
}
