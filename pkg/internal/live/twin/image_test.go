package twin

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

// hub is a registry on loopback that wants a login, which the user's Docker config holds.
type hub struct {
	host     string
	blobs    atomic.Int32
	corrupts atomic.Bool
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHub(t *testing.T) *hub {
	t.Helper()
	h, store := &hub{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="hub"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/blobs/") {
			store.ServeHTTP(w, r)
			return
		}
		h.blobs.Add(1)
		blob := httptest.NewRecorder()
		store.ServeHTTP(blob, r)
		if body := blob.Body.Bytes(); h.corrupts.Load() && body[0] == 0x1f {
			body[4]++ // The time in the gzip header, which only the digest covers.
		}
		_, _ = w.Write(blob.Body.Bytes())
	}))
	t.Cleanup(server.Close)
	h.host = strings.TrimPrefix(server.URL, "http://")
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData", "DOCKER_CONFIG"} {
		t.Setenv(name, home)
	}
	must(t, os.WriteFile(filepath.Join(home, "config.json"), fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`,
		h.host, base64.StdEncoding.EncodeToString([]byte("ci:hunter2"))), 0o600))
	return h
}

func (h *hub) push(t *testing.T, tag, file string, content []byte) Image {
	t.Helper()
	built, err := crane.Image(map[string][]byte{file: content})
	must(t, err)
	name := h.host + "/istio/pilot:" + tag
	must(t, crane.Push(built, name, crane.WithAuth(&authn.Basic{Username: "ci", Password: "hunter2"})))
	image, err := ParseImage(name)
	must(t, err)
	return image
}

const inImage = "usr/local/bin/pilot-discovery"

func silent(progress.Event) {}

func TestPullTakesTheProgramOnceForEachDigest(t *testing.T) {
	h, program := newHub(t), bytes.Repeat([]byte("istiod"), mebibyte/2)
	image, alias := h.push(t, "1.32.0", inImage, program), h.push(t, "stable", inImage, program)
	if image.Cached() != "" {
		t.Error("cached before any pull")
	}
	var last progress.Event
	path, err := image.Pull(t.Context(), func(e progress.Event) { last = e })
	must(t, err)
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, program) || image.Cached() != path {
		t.Errorf("got %d bytes in %s, cached as %s: %v", len(got), path, image.Cached(), err)
	}
	if last.Done != 3 || last.Total != 3 {
		t.Errorf("progress ended at %+v, want 3 of 3 MiB", last)
	}
	before := h.blobs.Load()
	if again, err := alias.Pull(t.Context(), silent); err != nil || again != path || h.blobs.Load() != before {
		t.Errorf("another name of the digest gave %s, with %d more blobs: %v", again, h.blobs.Load()-before, err)
	}
}

func TestAFailedPullLeavesNothingToRun(t *testing.T) {
	for want, spoil := range map[string]func(*hub) Image{
		"holds no": func(h *hub) Image { return h.push(t, "1", "usr/local/bin/envoy", []byte("envoy")) },
		"checksum": func(h *hub) Image {
			defer h.corrupts.Store(true)
			return h.push(t, "1", inImage, []byte("istiod"))
		},
		"401": func(h *hub) Image {
			defer t.Setenv("DOCKER_CONFIG", t.TempDir())
			return h.push(t, "1", inImage, []byte("istiod"))
		},
	} {
		image := spoil(newHub(t))
		if _, err := image.Pull(t.Context(), silent); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if left, _ := filepath.Glob(filepath.Join(image.cache, "*", "*")); left != nil {
			t.Errorf("%s: left %v", want, left)
		}
	}
}

func TestOtherSystemsAreToldTheWayToLinux(t *testing.T) {
	must(t, Supported("linux"))
	for _, system := range []string{"darwin", "windows"} {
		if err := Supported(system); err == nil || !strings.Contains(err.Error(), "Linux container") {
			t.Errorf("%s: got %v", system, err)
		}
	}
}
