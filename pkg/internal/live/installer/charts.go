package installer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// publishedCharts is the repository of Istio's own charts.
const publishedCharts = "https://blob.istio.io/istio-release/charts"

// releaseFolders says where an unpacked Istio release keeps each chart, under manifests/charts.
var releaseFolders = map[string]string{
	"base": "base", "istiod": "istio-control/istio-discovery", "cni": "istio-cni",
	"ztunnel": "ztunnel", "gateway": "gateway",
}

var repositoryAlias = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// ChartSource checks the value of --charts, and returns it in the form that the journal keeps.
func ChartSource(source string) (string, error) {
	if strings.Contains(source, "://") {
		address, err := url.Parse(source)
		switch {
		case err != nil || address.Scheme != "oci" && address.Scheme != "https" && address.Scheme != "http":
			return "", errors.New("--charts is not an https:// repository, an oci:// prefix or a folder")
		case address.User != nil || address.RawQuery != "":
			return "", errors.New("--charts would put a credential into the journal; " +
				"use helm repo add or helm registry login, and pass the repository's name or address")
		}
		return strings.TrimSuffix(source, "/"), nil
	}
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		return filepath.Abs(source)
	}
	if source != "" && !repositoryAlias.MatchString(source) {
		// The value is not repeated, as it may be an address with a password but no scheme.
		return "", errors.New("--charts names no folder; " +
			"give a repository, an oci:// prefix, a folder of charts or an unpacked Istio release")
	}
	return source, nil
}

// locate returns the arguments that name a chart of the wanted version to helm.
func locate(source, chart string, want release.Version) ([]string, error) {
	version := "--version=" + want.String()
	if want.AnyPatch {
		version = fmt.Sprintf("--version=~%d.%d.0", want.Major, want.Minor)
	}
	switch source = cmp.Or(source, publishedCharts); {
	case strings.HasPrefix(source, "http://"), strings.HasPrefix(source, "https://"):
		return []string{chart, "--repo=" + source, version}, nil
	case strings.HasPrefix(source, "oci://"), repositoryAlias.MatchString(source):
		return []string{source + "/" + chart, version}, nil
	}
	folder := releaseFolders[chart]
	names := []string{chart, newestPackage(source, chart, want), "manifests/charts/" + folder, folder}
	for _, name := range names {
		path := filepath.Join(source, filepath.FromSlash(name))
		if _, err := os.Stat(path); err == nil && name != "" {
			return []string{path}, nil
		}
	}
	return nil, fmt.Errorf("%s holds no chart %s; pass --charts with the place of Istio %s's charts",
		source, chart, want)
}

// newestPackage names the file that helm pull would have left in dir for the wanted version, or is "".
func newestPackage(dir, chart string, want release.Version) (name string) {
	files, _ := os.ReadDir(dir) // An unreadable folder holds no chart.
	var newest release.Version
	for _, file := range files {
		text, packaged := strings.CutSuffix(strings.TrimPrefix(file.Name(), chart+"-"), ".tgz")
		version, err := release.Parse(text)
		if packaged && err == nil && want.Admits(version) && version.Compare(newest) >= 0 {
			name, newest = file.Name(), version
		}
	}
	return name
}
