package settings

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

func helmValues(t rapid.TB, text string) *overlay.Overlay {
	t.Helper()
	values, err := overlay.Parse([]overlay.File{{Name: "values", Data: []byte(text)}}, nil)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return values
}

func TestUnpinned(t *testing.T) {
	for name, test := range map[string]struct{ given, want string }{
		"plain tags go": {
			`{tag: 1.31.0, global: {tag: 1.31.4, hub: mirror}, pilot: {tag: latest}}`,
			`{global: {hub: mirror}, pilot: {}}`,
		},
		"a number as a tag goes": {`{global: {tag: 1.31}}`, `{global: {}}`},
		"a digest goes":          {`{tag: "1.31.0@sha256:abc"}`, `{}`},
		"a variant stays":        {`{global: {tag: 1.31.0-distroless}}`, `{global: {tag: 1.32.0-distroless}}`},
		"of another patch too":   {`{tag: "v1.31.10-fips@sha256:abc"}`, `{tag: v1.32.0-fips}`},
		"an image keeps its hub": {
			`{image: "m:5000/1.31.0/pilot:1.31.2@sha256:abc"}`, `{image: "m:5000/1.31.0/pilot:1.32.0"}`,
		},
		"the proxy's images": {
			`{global: {proxy: {image: "m/p:1.31.0"}, proxy_init: {image: p}}}`,
			`{global: {proxy: {image: "m/p:1.32.0"}, proxy_init: {image: p}}}`,
		},
		"an own numbering stays": {`{image: "m/pilot:4.0.1"}`, `{image: "m/pilot:4.0.1"}`},
		"the rest stays": {
			`{compatibilityVersion: "1.31", env: {TAG: 1.31.0}, resources: null}`,
			`{compatibilityVersion: "1.31", env: {TAG: 1.31.0}, resources: null}`,
		},
	} {
		if got, want := Unpinned(helmValues(t, test.given), "1.31.0", "1.32.0"),
			helmValues(t, test.want); !got.Equal(want) {
			t.Errorf("%s: got\n%swant\n%s", name, got.YAML(), want.YAML())
		}
	}
	if got := Unpinned(nil, "1.31.0", "1.32.0"); got != nil {
		t.Errorf("no values became %s", got.YAML())
	}
}

func TestUnpinnedKeepsAllOfAPinButItsVersion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pinned := fmt.Sprintf("1.%d.%d", rapid.IntRange(14, 31).Draw(t, "minor"),
			rapid.IntRange(0, 20).Draw(t, "patch"))
		variant := rapid.StringMatching(`-[a-z]{1,10}`).Draw(t, "variant")
		values := func(version string) *overlay.Overlay {
			return helmValues(t, fmt.Sprintf(`{tag: %s%s, image: "hub/pilot:%[1]s%[2]s"}`, version, variant))
		}
		if got := Unpinned(values(pinned), "1.31.1", "1.32.0"); !got.Equal(values("1.32.0")) {
			t.Fatalf("got %s", got.YAML())
		}
	})
}

func TestReaddressed(t *testing.T) {
	given := helmValues(t, `{xdsAddress: "istiod.mesh.svc:15012", caAddress: "istiod-ca.mesh.svc:443"}`)
	got := Readdressed(given, "default", "1-32-0")
	want := helmValues(t, `{xdsAddress: "istiod-1-32-0.mesh.svc:15012", caAddress: "istiod-ca.mesh.svc:443"}`)
	if !got.Equal(want) {
		t.Errorf("got %s", got.YAML())
	}
}
