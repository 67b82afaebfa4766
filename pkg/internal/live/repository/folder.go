package repository

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
)

// The limits on a folder. They are checked before any file is read.
const (
	maxEntries = 500_000
	maxFiles   = 50_000
	maxBytes   = 1 << 30
)

var (
	dataName     = regexp.MustCompile(`(?i)\.(ya?ml|jsonl?|ndjson)(\.gz)?$`)
	templateName = regexp.MustCompile(`(?i)\.(tpl|tmpl|gotmpl|tftpl|template|j2|jinja2?|jsonnet|libsonnet|cue|tf)$`)
)

// folder is one argument. Names are as the user would write them, with slashes.
type folder struct {
	*reader
	root  string
	names []string
	// used holds the real paths of the files that Kustomize has built something from.
	used map[string]bool
	// plain holds the manifests that only have the name of a kustomization.
	plain map[string]bool
	// sources are the files that may say which chart a HelmRelease has.
	sources []string
	// variables are those that Flux fills in. They are nil until a file needs them.
	variables map[string]string
	// applied holds the folders that Flux or Argo CD is told to apply. It is nil until it is needed.
	applied map[string]bool
}

func (r *reader) addFolder(root string) error {
	f := &folder{
		reader: r, root: filepath.ToSlash(filepath.Clean(root)), used: map[string]bool{}, plain: map[string]bool{},
	}
	first, skipped := len(r.units), len(r.report.Skipped)
	if err := f.list(); err != nil {
		return err
	}
	if err := f.buildAll(); err != nil {
		return err
	}
	for _, name := range f.names {
		if f.used[realPath(name)] {
			r.report.Read++
		} else if !isKustomization(name) || f.plain[name] {
			f.addPlain(name)
		}
	}
	if len(r.units) > first {
		return nil
	}
	fix := "give a snapshot, manifests, or the output of kubectl get -o json"
	var notBuilt error
	for _, file := range r.report.Skipped[skipped:] {
		switch file.Reason {
		case api.SkipBroken:
			return fmt.Errorf("%s: %s", file.Path, file.Detail)
		case api.SkipNotBuilt:
			notBuilt = cmp.Or(notBuilt, fmt.Errorf("%s: %s", file.Path, file.Detail))
		case api.SkipTemplate, api.SkipPatch, api.SkipLeftOut:
			fix = "render " + file.Path + " and the like, and give the result to --snapshot -"
		}
	}
	return cmp.Or(notBuilt, fmt.Errorf("%s holds no Kubernetes object; %s", root, fix))
}

// list follows no link to a folder, and so meets no loop.
func (f *folder) list() error {
	entries, size := 0, int64(0)
	return fs.WalkDir(os.DirFS(f.root), ".", func(relative string, entry fs.DirEntry, err error) error {
		name := path.Join(f.root, relative)
		if entries++; err != nil {
			return fmt.Errorf("in %s: %w; check the folder's permissions", f.root, err)
		}
		hidden := relative != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules")
		wanted := dataName.MatchString(name) || templateName.MatchString(name) || isKustomization(name)
		switch info, err := os.Stat(name); {
		case entry.IsDir() && hidden:
			if entry.Name() != ".git" {
				f.skip(name, api.SkipNotEntered, "")
			}
			return fs.SkipDir
		case entry.IsDir():
		case err == nil && info.IsDir():
			f.skip(name, api.SkipNotEntered, "a link to a folder")
		case !wanted:
			f.report.OtherFiles++
		case hidden:
			f.skip(name, api.SkipNotEntered, "")
		case err != nil || !info.Mode().IsRegular():
			f.skip(name, api.SkipNotEntered, "leads to no ordinary file")
		default:
			f.names, size = append(f.names, name), size+info.Size()
		}
		if entries > maxEntries || len(f.names) > maxFiles || size > maxBytes {
			return fmt.Errorf("%s passes the limit of %d entries, or of %d files or %d MiB of YAML, JSON and "+
				"templates; give the folders that hold the manifests", f.root, maxEntries, maxFiles, maxBytes>>20)
		}
		return nil
	})
}

func (f *folder) skip(name string, reason api.SkipReason, detail string) {
	file := api.SkippedFile{Path: name, Reason: reason, Detail: detail}
	if found := linePart.FindStringSubmatch(detail); found != nil {
		file.Line, _ = strconv.Atoi(found[1]) // It is all digits.
	}
	f.report.Skipped = append(f.report.Skipped, file)
}

func (f *folder) add(u *unit, dir string) {
	if relative, err := filepath.Rel(f.root, dir); err == nil && relative != "." {
		u.folders = strings.Split(filepath.ToSlash(relative), "/")
	}
	f.units = append(f.units, u)
}

// addPlain takes what it can of a file that no build has used.
func (f *folder) addPlain(name string) {
	text, err := files.Load(name, nil)
	switch {
	case !dataName.MatchString(name):
		if bytes.Contains(text, []byte("istio")) || header.Match(text) {
			f.skip(name, api.SkipTemplate, "")
		} else {
			f.report.OtherFiles++
		}
		return
	case err != nil:
		f.skipUndecodable(name, err)
		return
	case bytes.Contains(text, []byte("{{")) && inChart(name):
		f.skip(name, api.SkipTemplate, "")
		return
	}
	content, skipped := f.sift(name, text)
	for _, o := range takeShadowed(content) {
		f.add(plainUnit(name, &files.Content{Objects: []files.Object{o}}), path.Dir(name))
	}
	u := plainUnit(name, content)
	u.installs = installsIn(name, text, f)
	if content.Documents > 0 || len(u.installs) > 0 {
		f.report.Read++
		f.add(u, path.Dir(name))
	}
	if len(u.installs) > 0 {
		skipped = slices.DeleteFunc(skipped, func(s api.SkippedFile) bool { return s.Reason == api.SkipNoManifest })
	}
	if content.Others > 0 || content.Documents == 0 {
		skipped = withUnrendered(skipped, name, text)
	}
	f.report.Skipped = append(f.report.Skipped, skipped...)
}

// skipUndecodable tells a manifest in a wrong encoding from some other program's data.
func (f *folder) skipUndecodable(name string, err error) {
	raw, unreadable := readSmall(name)
	if unreadable == nil && !strings.HasSuffix(strings.ToLower(name), ".gz") &&
		!bytes.Contains(bytes.ReplaceAll(raw, []byte{0}, nil), []byte("apiVersion")) {
		f.skip(name, api.SkipNoManifest, "")
		return
	}
	f.skip(name, api.SkipBroken, strings.TrimLeft(strings.TrimPrefix(err.Error(), name), ": "))
}

func inChart(name string) bool {
	for dir := path.Dir(name); dir != path.Dir(dir); dir = path.Dir(dir) {
		if _, err := os.Stat(path.Join(dir, "..", "Chart.yaml")); err == nil && path.Base(dir) == "templates" {
			return true
		}
	}
	return false
}

// realPath is the one name that a file has, however it is reached.
func realPath(name string) string {
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}
