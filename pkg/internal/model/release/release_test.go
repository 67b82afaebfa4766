package release

import (
	"slices"
	"testing"
)

var catalog = Embedded()

func minor(n int) Version { return Version{Major: 1, Minor: n} }

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"1.32": "1-32-0", "v1.32.1": "1-32-1", "1.32.0-Solo.1": "1-32-0-solo-1", "v1.33.2+k3s1": "1-33-2-k3s1",
		"": "", "1": "", "1-32-0": "", "1.32.x": "", "latest": "", "1.32.0.1": "",
	} {
		if v, err := Parse(text); (err != nil) != (want == "") || err == nil && v.Revision() != want {
			t.Errorf("%q: got %v, %v", text, v, err)
		}
	}
}

func TestOfImage(t *testing.T) {
	for image, want := range map[string]string{
		"hub:5000/pilot:1.31.2-distroless": "1.31.2", "pilot:1.31.2@sha256:ab": "1.31.2",
		"hub:5000/pilot": "unknown", "pilot@sha256:ab": "unknown", "pilot:latest": "unknown",
	} {
		if got := OfImage(image).String(); got != want {
			t.Errorf("%s: got %s", image, got)
		}
	}
}

func TestAdmits(t *testing.T) {
	patched := Version{Major: 1, Minor: 32, Patch: 3}
	if !(Version{Major: 1, Minor: 32, AnyPatch: true}).Admits(patched) || minor(32).Admits(patched) ||
		!patched.atLeast(32, 3) || patched.atLeast(33, 0) {
		t.Error("1.32 admits 1.32.3, and 1.32.0 does not")
	}
}

func TestDataCoversEveryMinor(t *testing.T) {
	if catalog.Oldest().Minor != 16 || catalog.Newest().Minor < 32 {
		t.Fatalf("covers %s to %s", catalog.Oldest(), catalog.Newest())
	}
	var before Facts
	for n := catalog.Oldest().Minor; n <= catalog.Newest().Minor; n++ {
		f, known := catalog.FactsOf(minor(n))
		_, readsGateways := catalog.GatewayKindAt(minor(n), "Gateway")
		for what, holds := range map[string]bool{
			"is known": known && f.Hub != "" && readsGateways,
			"has a Kubernetes range": f.Kubernetes.Last > f.Kubernetes.First &&
				f.Kubernetes.First >= before.Kubernetes.First,
			"is tested just below that": f.KubernetesTested.Last == f.Kubernetes.First-1 ||
				slices.Contains(f.Unverified, "kubernetesTested"),
			"has the profile of the one before": f.Profiles.Contains(n-1) == (n >= 21) ||
				slices.Contains(f.Unverified, "profiles"),
		} {
			if !holds {
				t.Errorf("not so that 1.%d %s: %+v", n, what, f)
			}
		}
		before = f
	}
	if _, known := catalog.FactsOf(minor(catalog.Newest().Minor + 1)); known {
		t.Error("knows a minor after the newest")
	}
}

func TestCrossed(t *testing.T) {
	got := catalog.Crossed(Version{Major: 1, Minor: 22, Patch: 5}, minor(24))
	if len(got) != 2 || got[0].Minor != 23 || got[1].DeletedFlags["ENABLE_EXTERNAL_NAME_ALIAS"] != "true" {
		t.Errorf("got %+v", got)
	}
}

func TestGatewayKindAt(t *testing.T) {
	for _, c := range []struct {
		kind    string
		minor   int
		version string
		alpha   bool
	}{
		{"TLSRoute", 17, "v1alpha2", false}, {"TLSRoute", 29, "v1alpha2", true}, {"TLSRoute", 30, "v1", false},
		{"BackendTLSPolicy", 25, "", false}, {"XListenerSet", 30, "", false}, {"Gateway", 28, "v1beta1", false},
	} {
		if got, read := catalog.GatewayKindAt(minor(c.minor), c.kind); got.Version != c.version ||
			got.Alpha != c.alpha || read != (c.version != "") {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestMeshFields(t *testing.T) {
	byPath := map[string]MeshField{}
	for _, field := range catalog.MeshFields {
		if _, repeated := byPath[field.Path]; repeated || field.Added+field.Deprecated+field.Inert+field.Removed == 0 {
			t.Errorf("%s is repeated or has no history", field.Path)
		}
		byPath[field.Path] = field
	}
	for _, c := range []struct {
		path  string
		minor int
		want  FieldState
	}{
		{"certificates", 17, FieldDeprecated}, {"certificates", 18, FieldInert}, {"thriftConfig", 16, FieldValid},
		{"thriftConfig", 17, FieldRemoved}, {"defaultInboundHttpRetryPolicy", 31, FieldNotYet},
		{"connectTimeout", 32, FieldValid},
	} {
		if got, _ := byPath[c.path].At(minor(c.minor)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestRetiredHub(t *testing.T) {
	for hub, want := range map[string]bool{
		"gcr.io/istio-release": true, "registry.istio.io/release/pilot:1.30.0": true,
		"gcr.io/istio-release-mirror": false, "docker.io/istio": false,
	} {
		if RetiredHub(hub) != want {
			t.Errorf("%s: want %t", hub, want)
		}
	}
}
