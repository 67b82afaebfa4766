package main

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

func bulletinPage(name string) string { return strings.Replace(bulletinPages, "2*", name, 1) }

func notesPage(patch string) string {
	return "content/en/news/releases/1.x/announcing-" + patch + "/index.md"
}

func page(cvss, date, releases, body string) string {
	return "---\ntitle: ISTIO-SECURITY-2030-001\ncves: [CVE-2030-XXXXX]\ncvss: " + cvss + "\npublishdate: " + date +
		"\nreleases: " + releases + "\n---\n\n{{< shortcode >}}\n" + body
}

// The site is made up, and has each of the real one's traps.
var site = map[string]string{
	supportTable: `
- {version: master, supported: "No, development only", releaseDate: null, eolDate: null}
- {version: "1.20", supported: "Yes", releaseDate: "Dec 1, 2030", eolDate: "~Sept 2031 (Expected)"}
- {version: "1.19", supported: "Yes", releaseDate: "Nov 05, 2030", eolDate: "~Jun 2031 (Expected)"}
- {version: "1.18", supported: "Yes", releaseDate: "April 7, 2030", eolDate: "16 Dec 2030 (Expected)"}
- {version: "1.17", supported: "Yes", releaseDate: "Jan 9, 2030", eolDate: "Sept 30, 2030"}
- {version: "1.15", supported: "No", releaseDate: "long ago"}
`,
	bulletinPage("2022-001"): page(`"5"`, "2022-01-01", `["All 1.8 patch releases", "1.15.0 to 1.15.2"]`, ""),
	bulletinPage("2030-001"): page(`"8.2"`, "2030-05-01",
		`["All releases prior to 1.17.0", "1.18.0", "1.17.0 to 1.17.1"]`, ""),
	bulletinPage("2030-002"): page(`"5.9"`, "2030-06-01", `["All releases with a mesh gateway"]`, ""),
	bulletinPage("2030-003"): page("N/A", "2030-07-01", `["1.18.1 to 1.18.2"]`, ""),
	bulletinPage("2030-004"): page(`"6.6"`, "2030-08-01", `["1.18.0 to 1.18.1", "1.17.0 to 1.17.10"]`,
		"Older, unsupported Istio\nreleases are also affected."),
	notesPage("1.18.2"): "See [it](/news/security/istio-security-2030-003).",
	notesPage("1.18.3"): "See [ISTIO-SECURITY-2030-004](/news/security/istio-security-2030-004), and again " +
		"istio-security-2030-003.",
}

const tags = "1.15.3 1.17.0 1.17.1 1.17.3 1.17.9 1.17.10 1.18.0 1.18.1 1.18.2 1.18.3 1.18.4-rc.0 1.19.0 1.20.0-beta.1"

const want = `kind: SupportCatalog/v1
date: "2030-11-13"
minors:
  - {latest: 1.17.10, released: "2030-01-09", endOfLife: "2030-09-30"}
  - {latest: 1.18.3, released: "2030-04-07", endOfLife: "2030-12-16", expected: true}
  - {latest: 1.19.0, released: "2030-11-05", endOfLife: 2031-06, expected: true}
bulletins:
  - id: ISTIO-SECURITY-2030-001
    published: "2030-05-01"
    cvss: "8.2"
    affects:
      - {first: 1.17.0, fixed: 1.17.3}
      - {first: 1.18.0, fixed: 1.18.1}
    olderToo: true
  - id: ISTIO-SECURITY-2030-003
    published: "2030-07-01"
    affects:
      - {first: 1.18.0, fixed: 1.18.2}
  - id: ISTIO-SECURITY-2030-004
    published: "2030-08-01"
    cvss: "6.6"
    affects:
      - {first: 1.17.0}
      - {first: 1.18.0, fixed: 1.18.3}
    olderToo: true
`

// generate runs the program on one git repository that stands for both clones.
func generate(t *testing.T, changed map[string]string, tags string) (file []byte, log string, err error) {
	t.Helper()
	dir, files := t.TempDir(), maps.Clone(site)
	maps.Copy(files, changed)
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	commands := []string{"init", "-c user.name=a -c user.email=a@example.test commit --allow-empty -m site"}
	for tag := range strings.FieldsSeq(tags) {
		commands = append(commands, "tag "+tag)
	}
	for _, command := range commands {
		cmd := exec.Command("git", strings.Fields(command)...)
		cmd.Dir, cmd.Env = dir, []string{"GIT_COMMITTER_DATE=2030-11-13T12:00:00Z", "GIT_CONFIG_NOSYSTEM=1"}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", command, err, output)
		}
	}
	var said strings.Builder
	out := filepath.Join(t.TempDir(), "catalog.yaml")
	if err = write(dir, dir, out, &said); err == nil {
		file, err = os.ReadFile(out)
	}
	return file, said.String(), err
}

func TestCatalogSurvivesTheTrapsOfTheSite(t *testing.T) {
	file, log, err := generate(t, nil, tags)
	if err != nil {
		t.Fatal(err)
	}
	_, body, _ := bytes.Cut(file, []byte("\n"))
	if diff := cmp.Diff(want, string(body)); diff != "" {
		t.Error(diff)
	}
	if _, err := support.Parse("the result", file); err != nil {
		t.Error(err)
	}
	for _, id := range []string{"2030-001", "2030-002", "2030-003", "2030-004"} {
		if doubted := id != "2030-001"; strings.Contains(log, id) != doubted {
			t.Errorf("%s is to be doubted: %t; the log has:\n%s", id, doubted, log)
		}
	}
}

func TestCatalogGuessesNothing(t *testing.T) {
	for _, c := range []struct{ file, text, tags, says string }{
		{supportTable, `[{version: "1.17", releaseDate: 03/04/2030}]`, tags, `1.17: "03/04/2030" is no date`},
		{bulletinPage("2030-005"), page("1", "2030-09-01", `["1.17.2 to 1.18.1"]`, ""), tags, "is no range"},
		{"README.md", "", strings.Replace(tags, "1.19.0", "", 1), "1.19 is out, but has no tag"},
		{"README.md", "", strings.Replace(tags, "1.18.3", "", 1), "1.18.3 has no tag"},
	} {
		if _, _, err := generate(t, map[string]string{c.file: c.text}, c.tags); err == nil ||
			!strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %q", err, c.says)
		}
	}
}
