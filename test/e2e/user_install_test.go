package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// machine is a user's computer: kubectl and krew on PATH, an empty cache, and no istioctl.
type machine struct {
	*cluster
	tools     *lab.Release
	bin, dist string
	env       []string
}

func newMachine(t *testing.T, tools *lab.Release, c *cluster) *machine {
	t.Helper()
	home := t.TempDir()
	m := &machine{cluster: c, tools: tools, bin: t.TempDir(), dist: filepath.Join(home, "dist")}
	for _, program := range []string{tools.Goreleaser, tools.Krew, c.Programs.Kubectl} {
		check(t, os.Symlink(program, filepath.Join(m.bin, filepath.Base(program))))
	}
	krew := filepath.Join(home, "krew")
	check(t, os.MkdirAll(filepath.Join(krew, "index", "default", ".git"), 0o700))
	m.env = []string{
		"PATH=" + strings.Join([]string{m.bin, filepath.Join(krew, "bin"), os.Getenv("PATH")},
			string(os.PathListSeparator)),
		"KREW_ROOT=" + krew, "KREW_NO_UPGRADE_CHECK=1", "DIST=" + m.dist, "NO_COLOR=", "MESHUPGRADE_ISTIOCTL=",
		"GOCACHE=" + strings.TrimSpace(c.Run(t, "go", "env", "GOCACHE")),
		"XDG_CACHE_HOME=" + filepath.Join(home, "cache"),
	}
	return m
}

func (m *machine) command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := m.Command(t.Context(), program, args...)
	cmd.Env = append(cmd.Env, m.env...)
	return cmd
}

// kubectl returns the command kubectl meshupgrade ARGS.
func (m *machine) kubectl(t *testing.T, args ...string) *exec.Cmd {
	return m.command(t, m.Programs.Kubectl, append([]string{"meshupgrade"}, args...)...)
}

// istioctlMirror serves the new istioctl on loopback, packed as Istio publishes it.
func (m *machine) istioctlMirror(t *testing.T) string {
	t.Helper()
	program, err := os.ReadFile(m.Programs.IstioctlNew)
	check(t, err)
	var archive bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&archive, gzip.NoCompression)
	check(t, err)
	files := tar.NewWriter(zipped)
	check(t, files.WriteHeader(&tar.Header{Name: "istioctl", Mode: 0o755, Size: int64(len(program))}))
	_, err = files.Write(program)
	check(t, errors.Join(err, files.Close(), zipped.Close()))

	release := filepath.Join(t.TempDir(), m.Programs.VersionNew)
	asset := filepath.Join(release,
		fmt.Sprintf("istioctl-%s-%s-%s.tar.gz", m.Programs.VersionNew, runtime.GOOS, runtime.GOARCH))
	check(t, errors.Join(os.Mkdir(release, 0o700), os.WriteFile(asset, archive.Bytes(), 0o600),
		os.WriteFile(asset+".sha256", fmt.Appendf(nil, "%x %s\n", sha256.Sum256(archive.Bytes()), filepath.Base(asset)),
			0o600)))
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(release))))
	t.Cleanup(server.Close)
	return server.URL
}

type krewManifest struct {
	Spec struct {
		Version, Homepage, ShortDescription, Description, Caveats string
		Platforms                                                 []krewPlatform
	}
}

type krewPlatform struct {
	URI, Bin string
	Selector struct{ MatchLabels map[string]string }
}

func (m *machine) validManifest(t *testing.T, path string) (manifest krewManifest) {
	t.Helper()
	m.Run(t, m.tools.KrewValidator, "-skip-install", "-manifest", path)
	text, err := os.ReadFile(path)
	check(t, errors.Join(err, yaml.Unmarshal(text, &manifest)))
	manifest.Spec.Description = strings.TrimSpace(manifest.Spec.Description)
	manifest.Spec.Caveats = strings.TrimSpace(manifest.Spec.Caveats)
	return manifest
}

// fillTemplate does what krew-release-bot does, with a checksum of zeros in place of a download.
func fillTemplate(t *testing.T, tag string) string {
	t.Helper()
	manifest, err := template.New("meshupgrade.yaml").
		Funcs(template.FuncMap{"addURIAndSha": func(address, tag string) string {
			return fmt.Sprintf("uri: %s\n    sha256: %q", strings.ReplaceAll(address, "{{ .TagName }}", tag),
				strings.Repeat("0", 64))
		}}).ParseFiles("krew/meshupgrade.yaml")
	check(t, err)
	var filled strings.Builder
	check(t, manifest.Execute(&filled, struct{ TagName string }{tag}))
	return tempFile(t, "meshupgrade.yaml", filled.String())
}

func (m *machine) installWithKrew(t *testing.T) {
	finish(t, m.command(t, m.tools.Goreleaser, "check")).succeeds()
	finish(t, m.command(t, "krew/install.sh")).succeeds()

	built := m.validManifest(t, filepath.Join(m.dist, "krew", "meshupgrade.yaml"))
	finish(t, m.kubectl(t, "version")).succeeds().says("kubectl meshupgrade " + built.Spec.Version + "\n")
	finish(t, m.kubectl(t)).succeeds().says("kubectl meshupgrade guide")
	archive := filepath.Base(built.Spec.Platforms[0].URI)
	equal(t, "the archive", m.Run(t, "tar", "-tzf", filepath.Join(m.dist, archive)),
		"LICENSE\nplugins.yaml\nkubectl-meshupgrade\n")
	finish(t, m.command(t, "cat", filepath.Join(m.dist, "checksums.txt"))).says(archive)

	filled := m.validManifest(t, fillTemplate(t, built.Spec.Version))
	all := filled.Spec.Platforms
	equal(t, "platforms of the template", len(all), 6)
	for i, platform := range all {
		if labels := platform.Selector.MatchLabels; labels["os"] == runtime.GOOS && labels["arch"] == runtime.GOARCH {
			filled.Spec.Platforms = all[i : i+1]
		}
	}
	equal(t, "the template against GoReleaser's manifest", filled, built)
}

func (m *machine) completesThroughKubectl(t *testing.T) {
	shim := finish(t, m.kubectl(t, "completion", "kubectl")).succeeds().stdout
	check(t, os.WriteFile(filepath.Join(m.bin, "kubectl_complete-meshupgrade"), []byte(shim), 0o700))
	for line, want := range map[string]string{
		"canary --namespaces shop,pay": "shop,payments", "promote --tags p": "prod",
		"precheck --from-revision 1": oldRevision,
	} {
		offered := finish(t,
			m.command(t, m.Programs.Kubectl, append([]string{"__complete", "meshupgrade"}, strings.Fields(line)...)...))
		equal(t, line, strings.Fields(offered.stdout), []string{want, ":4"})
	}
}
