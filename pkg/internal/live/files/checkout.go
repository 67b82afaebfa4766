package files

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
)

// The limits on a checkout. A larger file is a dump or a bundle of CRDs, and is skipped.
const (
	maxCheckoutFiles = 20_000
	maxCheckoutSize  = 64 << 20
	maxSourceSize    = 4 << 20
)

var (
	sourceName     = regexp.MustCompile(`(?i)\.(ya?ml|json|jsonnet|libsonnet|tf|tfvars|gotmpl|tpl)$|^Kustomization$`)
	skippedFolders = []string{".git", "node_modules", ".terraform"}
)

func openCheckout(dir string) (*os.Root, error) {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder; give --checkout the folder that holds the mesh's files", dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; give --checkout the folder that holds the mesh's files", err)
	}
	return root, nil
}

// ReadCheckout returns the files that a mesh could be deployed from, by their relative paths. It follows no link.
func ReadCheckout(dir string) (map[string][]byte, error) {
	root, err := openCheckout(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, size := map[string][]byte{}, int64(0)
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains(skippedFolders, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() || !sourceName.MatchString(entry.Name()) {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() > maxSourceSize {
			return err
		}
		files[name] = nil
		if size += info.Size(); size > maxCheckoutSize || len(files) > maxCheckoutFiles {
			return fs.SkipAll
		}
		return nil
	})
	if size > maxCheckoutSize || len(files) > maxCheckoutFiles {
		return nil, fmt.Errorf("%s holds more than the limit of %d files or %d MiB of YAML, JSON and templates; "+
			"give --checkout the folder of this cluster alone", dir, maxCheckoutFiles, maxCheckoutSize>>20)
	}
	for name := range files {
		if err == nil {
			files[name], err = root.ReadFile(name)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w; check the permissions", dir, err)
	}
	return files, nil
}

// WriteCheckout replaces the files in after, and deletes those that are nil there.
// It changes none unless all still hold what before has, and all new ones could be written.
func WriteCheckout(dir string, before, after map[string][]byte) error {
	root, err := openCheckout(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	names, staged := slices.Sorted(maps.Keys(after)), map[string]string{}
	defer func() {
		for _, temporary := range staged {
			_ = root.Remove(temporary)
		}
	}()
	for _, name := range names {
		var now []byte
		info, err := root.Lstat(name)
		if err == nil && info.Mode().IsRegular() {
			now, err = root.ReadFile(name)
		}
		if err != nil || !info.Mode().IsRegular() || !bytes.Equal(now, before[name]) {
			return fmt.Errorf("%s in %s has changed since it was read, so no file was written; run this again",
				name, dir)
		}
		if after[name] == nil {
			continue
		}
		staged[name] = path.Join(path.Dir(name), ".meshupgrade-"+rand.Text())
		if err := stage(root, staged[name], after[name], info.Mode().Perm()); err != nil {
			return fmt.Errorf("cannot write %s in %s: %w; no file was written, so check the folder's permissions "+
				"and free space, and run this again", name, dir, cmp.Or(errors.Unwrap(err), err))
		}
	}
	for _, name := range names {
		if after[name] == nil {
			err = root.Remove(name)
		} else {
			err = root.Rename(staged[name], name)
		}
		if err != nil {
			return fmt.Errorf("%w; only a part of the edit is in %s, so look at git status there", err, dir)
		}
	}
	return nil
}

func stage(root *os.Root, name string, content []byte, mode fs.FileMode) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Chmod(mode), file.Sync(), file.Close())
}
