package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// istioctlVariable stands in for --istioctl.
const istioctlVariable = "MESHUPGRADE_ISTIOCTL"

// ErrNoIstioctl means that no istioctl was named, and none of the version needed was found.
var ErrNoIstioctl = errors.New("no suitable istioctl in the working folder, on PATH or in the cache")

// FindIstioctl checks the istioctl at path, or else the one that the environment names. Where neither
// names one, it takes the first of the wanted version from the working folder, PATH and the cache.
func FindIstioctl(ctx context.Context, path string, want release.Version, c *kube.Client) (*Istioctl, error) {
	if named := cmp.Or(path, os.Getenv(istioctlVariable)); named != "" {
		found, err := identify(ctx, named, want, c)
		switch {
		case err == nil:
			return found, nil
		case path == "":
			return nil, fmt.Errorf("%s: %w; correct or unset it", istioctlVariable, err)
		}
		return nil, fmt.Errorf("%w; give --istioctl the path of istioctl %s", err, want.AsGiven())
	}
	var rejected string
	for _, dir := range istioctlFolders(want) {
		candidate, err := exec.LookPath(filepath.Join(dir, "istioctl"))
		if err != nil {
			continue
		}
		found, err := identify(ctx, candidate, want, c)
		if err == nil || ctx.Err() != nil {
			return found, err
		}
		rejected = cmp.Or(rejected, ": "+err.Error())
	}
	return nil, fmt.Errorf("%w%s; pass istioctl %s with --istioctl PATH, or let --download-istioctl fetch it",
		ErrNoIstioctl, rejected, want.AsGiven())
}

func istioctlFolders(want release.Version) []string {
	var folders []string
	if working, err := os.Getwd(); err == nil {
		folders = unpackedReleases(working, want)
	}
	// Like exec.LookPath, never run what merely lies in the working folder.
	relative := func(dir string) bool { return !filepath.IsAbs(dir) }
	folders = append(folders, slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), relative)...)
	if cache, err := child.CacheFolder(); err == nil {
		folders = append(folders, unpackedReleases(cache, want)...)
	}
	return folders
}

// unpackedReleases returns each istio-VERSION/bin in dir that has a wanted version, the newest first.
func unpackedReleases(dir string, want release.Version) []string {
	versions := map[string]release.Version{}
	var folders []string
	entries, _ := os.ReadDir(dir) // A folder that cannot be read holds no release.
	for _, entry := range entries {
		text, named := strings.CutPrefix(entry.Name(), "istio-")
		if version, err := release.Parse(text); named && err == nil && want.Admits(version) {
			folder := filepath.Join(dir, entry.Name(), "bin")
			folders, versions[folder] = append(folders, folder), version
		}
	}
	slices.SortStableFunc(folders, func(a, b string) int { return versions[b].Compare(versions[a]) })
	return folders
}
