//go:build unix

package installer

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

func versionOf(t *testing.T, text string) release.Version {
	t.Helper()
	version, err := release.Parse(text)
	must(t, err)
	return version
}

func reportingVersion(version string) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\necho '{\"clientVersion\": {\"version\": %q}}'\n", version)
}

func tarOf(t *testing.T, name string, content []byte) []byte {
	t.Helper()
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	must(t, files.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
	_, err := files.Write(content)
	must(t, errors.Join(err, files.Close(), zipped.Close()))
	return archive.Bytes()
}

func zipOf(t *testing.T, name string, content []byte) []byte {
	t.Helper()
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	file, err := files.Create(name)
	must(t, err)
	_, err = file.Write(content)
	must(t, errors.Join(err, files.Close()))
	return archive.Bytes()
}

// publishing serves one asset of 1.32.0 with the checksum of signed.
func publishing(asset string, archive, signed []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/istio/1.32.0/" + asset:
			_, _ = w.Write(archive)
		case "/istio/1.32.0/" + asset + ".sha256":
			fmt.Fprintf(w, "%x %s\n", sha256.Sum256(signed), asset)
		default:
			http.NotFound(w, r)
		}
	}
}

// emptyMachine leaves no istioctl to be found, and returns the cache.
func emptyMachine(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "PATH"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv(istioctlVariable, "")
	t.Chdir(t.TempDir())
	cache, err := child.CacheFolder()
	must(t, err)
	return cache
}

func downloadFrom(t *testing.T, handler http.Handler, platform string, report progress.Func) (string, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	d, err := NewDownload(strings.Replace(server.URL, "//", "//me:hunter2@", 1)+"/istio", versionOf(t, "1.32.0"))
	must(t, err)
	d.os, d.arch, _ = strings.Cut(platform, "/")
	return d.Run(t.Context(), report)
}

func TestDownloadFindsEachPlatformsAsset(t *testing.T) {
	program := reportingVersion("1.32.0")
	for _, c := range []struct{ platform, ending string }{
		{"linux/amd64", "linux-amd64.tar.gz"}, {"linux/arm64", "linux-arm64.tar.gz"},
		{"darwin/amd64", "osx.tar.gz"}, {"darwin/amd64", "osx-amd64.tar.gz"}, {"darwin/arm64", "osx-arm64.tar.gz"},
		{"windows/amd64", "win.zip"}, {"windows/arm64", "win-amd64.zip"},
	} {
		t.Run(c.ending, func(t *testing.T) {
			cache, archive := emptyMachine(t), tarOf(t, "istioctl", program)
			if strings.HasSuffix(c.ending, ".zip") {
				archive = zipOf(t, "istioctl.exe", program)
			}
			var last progress.Event
			mirror := publishing("istioctl-1.32.0-"+c.ending, archive, archive)
			path, err := downloadFrom(t, mirror, c.platform, func(e progress.Event) { last = e })
			must(t, err)
			if stored, _ := os.ReadFile(path); !bytes.Equal(stored, program) || !strings.HasPrefix(path, cache) {
				t.Errorf("%s holds %q", path, stored)
			}
			if last.Done != 1 || last.Total != 1 {
				t.Errorf("the last progress is %+v", last)
			}
		})
	}
}

func TestBadDownloadLeavesNothing(t *testing.T) {
	const asset = "istioctl-1.32.0-linux-amd64.tar.gz"
	good, escaping := tarOf(t, "istioctl", reportingVersion("1.32.0")), tarOf(t, "../../istioctl", []byte("x"))
	loginPage := []byte("<html>log in</html>")
	for want, handler := range map[string]http.HandlerFunc{
		"does not match its published checksum": publishing(asset, tarOf(t, "istioctl", []byte("other")), good),
		"has no istioctl 1.32.0":                http.NotFound,
		"cannot find istioctl in it":            publishing(asset, escaping, escaping),
		"gzip: invalid header":                  publishing(asset, loginPage, loginPage),
		"answered 403": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
		},
		"far too large": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 2*maxChecksum))
		},
		"without end": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		},
		"unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			_, _ = w.Write([]byte("cut"))
		},
	} {
		t.Run(want, func(t *testing.T) {
			cache := emptyMachine(t)
			_, err := downloadFrom(t, handler, "linux/amd64", func(progress.Event) {})
			if wantError(t, err, want); strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("the error holds the mirror's password: %v", err)
			}
			if _, err := os.Stat(cache); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("the cache was written to: %v", err)
			}
		})
	}
}

func TestMirrorMustBeTrustworthy(t *testing.T) {
	for mirror, accepted := range map[string]bool{
		"https://mirror.example/istio": true, "http://127.0.0.1:8080": true, "http://localhost/": true,
		"http://mirror.example/istio": false, "mirror.example": false, "file:///srv/istio": false, "https://%zz": false,
	} {
		if _, err := NewDownload(mirror, versionOf(t, "1.32.0")); (err == nil) != accepted {
			t.Errorf("%s: error = %v", mirror, err)
		}
	}
}

func TestIstioctlIsLookedForInOrder(t *testing.T) {
	cache, want := emptyMachine(t), versionOf(t, "1.32")
	c := &kube.Client{Name: "none", Config: &rest.Config{Host: "https://127.0.0.1:1"}}
	place := func(dir, version string) string {
		path := filepath.Join(dir, "istioctl")
		must(t, child.Store(path, bytes.NewReader(reportingVersion(version))))
		return path
	}
	finds := func(flag, version string) {
		t.Helper()
		if found, err := FindIstioctl(t.Context(), flag, want, c); err != nil || found.Version.String() != version {
			t.Fatalf("found %+v (%v), want %s", found, err, version)
		}
	}

	place(".", "1.32.0")
	place(os.Getenv("PATH"), "1.31.0")
	_, err := FindIstioctl(t.Context(), "", want, c)
	if !errors.Is(err, ErrNoIstioctl) || !strings.Contains(err.Error(), "is istioctl 1.31.0") {
		t.Fatalf("error = %v", err)
	}
	place(filepath.Join(cache, "istio-1.32.1", "bin"), "1.32.1")
	finds("", "1.32.1")
	place(os.Getenv("PATH"), "1.32.2")
	finds("", "1.32.2")
	place("istio-1.32.3/bin", "1.32.3")
	place("istio-1.32.10/bin", "1.32.10")
	finds("", "1.32.10")
	t.Setenv(istioctlVariable, place(t.TempDir(), "1.32.4"))
	finds("", "1.32.4")
	finds(place(t.TempDir(), "1.32.5"), "1.32.5")

	t.Setenv(istioctlVariable, place(t.TempDir(), "1.31.0"))
	_, err = FindIstioctl(t.Context(), "", want, c)
	wantError(t, err, istioctlVariable)
}
