package files

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func checkoutOf(t *testing.T, names ...string) string {
	dir, files := t.TempDir(), fstest.MapFS{}
	for _, name := range names {
		files[name] = &fstest.MapFile{Data: []byte("a: 1\r\n")}
	}
	must(t, os.CopyFS(dir, files))
	return dir
}

func TestReadCheckout(t *testing.T) {
	dir := checkoutOf(t, "a.YAML", "b/Kustomization", "b/c.tf", "big.json", "README.md", ".git/a.yaml",
		"b/node_modules/a.json")
	must(t, os.Truncate(filepath.Join(dir, "big.json"), maxSourceSize+1))
	if runtime.GOOS != "windows" {
		must(t, os.Symlink("a.YAML", filepath.Join(dir, "link.yaml")))
		must(t, os.Symlink(checkoutOf(t, "outside.yaml"), filepath.Join(dir, "linked")))
	}
	got, err := ReadCheckout(dir)
	must(t, err)
	content := []byte("a: 1\r\n")
	want := map[string][]byte{"a.YAML": content, "b/Kustomization": content, "b/c.tf": content}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReadCheckoutRefuses(t *testing.T) {
	dir := checkoutOf(t, "a.yaml")
	for i := range maxCheckoutSize / maxSourceSize {
		name := filepath.Join(dir, fmt.Sprint(i, ".yaml"))
		must(t, os.WriteFile(name, nil, 0o600))
		must(t, os.Truncate(name, maxSourceSize))
	}
	for name, want := range map[string]string{"": "64 MiB", "a.yaml": "not a folder", "none": "give --checkout"} {
		if _, err := ReadCheckout(filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", name, err, want)
		}
	}
}

func TestWriteCheckout(t *testing.T) {
	dir := checkoutOf(t, "a.yaml", "b.yaml", "c.yaml")
	must(t, os.Chmod(filepath.Join(dir, "a.yaml"), 0o764))
	before, err := ReadCheckout(dir)
	must(t, err)
	must(t, WriteCheckout(dir, before, map[string][]byte{"a.yaml": []byte("a: 2"), "b.yaml": nil, "c.yaml": {}}))
	got, err := ReadCheckout(dir)
	must(t, err)
	if diff := cmp.Diff(map[string][]byte{"a.yaml": []byte("a: 2"), "c.yaml": {}}, got); diff != "" {
		t.Error(diff)
	}
	info, err := os.Stat(filepath.Join(dir, "a.yaml"))
	if must(t, err); runtime.GOOS != "windows" && info.Mode().Perm() != 0o764 {
		t.Errorf("the mode is now %v", info.Mode())
	}
}

func TestWriteCheckoutWritesAllOrNothing(t *testing.T) {
	outer := checkoutOf(t, "in/a.yaml", "in/b.yaml", "outside.yaml")
	dir, old := filepath.Join(outer, "in"), []byte("a: 1\r\n")
	want, err := ReadCheckout(outer)
	must(t, err)
	for name, held := range map[string][]byte{"b.yaml": []byte("stale"), "gone.yaml": old, "../outside.yaml": old} {
		err := WriteCheckout(dir, map[string][]byte{"a.yaml": old, name: held},
			map[string][]byte{"a.yaml": []byte("new"), name: []byte("new")})
		got, _ := ReadCheckout(outer)
		if left, _ := os.ReadDir(dir); err == nil || !cmp.Equal(want, got) || len(left) != 2 {
			t.Errorf("%s: got %v, %q and %v", name, err, got, left)
		}
	}
}
