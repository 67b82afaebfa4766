package installer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// mirrorVariable stands in for --istioctl-mirror.
const mirrorVariable = "MESHUPGRADE_ISTIOCTL_MIRROR"

const (
	officialReleases = "https://github.com/istio/istio/releases/download"
	mebibyte         = 1 << 20
	// maxArchive and maxProgram are several times the real sizes.
	maxArchive   = 256 * mebibyte
	maxProgram   = 1024 * mebibyte
	maxChecksum  = 4096
	maxRedirects = 10
)

var errNotPublished = errors.New("not found")

// Download fetches one release of istioctl for one platform.
type Download struct {
	Version  release.Version
	base     *url.URL
	os, arch string
}

// NewDownload checks the mirror, which holds VERSION/ASSET as Istio's release page does. It sends no request.
func NewDownload(mirror string, version release.Version) (*Download, error) {
	base, err := url.Parse(cmp.Or(mirror, os.Getenv(mirrorVariable), officialReleases))
	if err != nil || base.Host == "" || !child.Trustworthy(base) {
		return nil, errors.New("the istioctl mirror must be an https:// address, " +
			"because what it serves runs with your rights; correct --istioctl-mirror or " + mirrorVariable)
	}
	return &Download{Version: version, base: base, os: runtime.GOOS, arch: runtime.GOARCH}, nil
}

// Source names the server, without any credential.
func (d *Download) Source() string { return d.base.Scheme + "://" + d.base.Host + d.base.Path }

// assets are the names that the archive has had for this platform, the likeliest first.
func (d *Download) assets() []string {
	endings := map[string][]string{
		"linux/amd64":  {"linux-amd64.tar.gz"},
		"linux/arm64":  {"linux-arm64.tar.gz"},
		"darwin/amd64": {"osx-amd64.tar.gz", "osx.tar.gz"},
		"darwin/arm64": {"osx-arm64.tar.gz"},
		// Windows on arm64 runs amd64 programs, and Istio builds no other.
		"windows/amd64": {"win-amd64.zip", "win.zip"},
		"windows/arm64": {"win-amd64.zip", "win.zip"},
	}[d.os+"/"+d.arch]
	var names []string
	for _, ending := range endings {
		names = append(names, "istioctl-"+d.Version.String()+"-"+ending)
	}
	return names
}

// Run puts the verified program into the cache, where FindIstioctl looks, and returns its path.
func (d *Download) Run(ctx context.Context, report progress.Func) (string, error) {
	for _, asset := range d.assets() {
		checksum, err := d.get(ctx, asset+".sha256", maxChecksum, func(progress.Event) {})
		if errors.Is(err, errNotPublished) {
			continue
		}
		var archive []byte
		if err == nil {
			archive, err = d.get(ctx, asset, maxArchive, report)
		}
		if err != nil {
			return "", fmt.Errorf("downloading %s from %s: %w; "+
				"try again, use --istioctl-mirror, or pass --istioctl PATH", asset, d.Source(), err)
		}
		sum := sha256.Sum256(archive)
		fields := bytes.Fields(checksum)
		if len(fields) == 0 || !strings.EqualFold(string(fields[0]), hex.EncodeToString(sum[:])) {
			return "", fmt.Errorf("%s from %s does not match its published checksum, and was thrown away; "+
				"try again, or use another --istioctl-mirror", asset, d.Source())
		}
		return d.store(asset, archive)
	}
	return "", fmt.Errorf("%s has no istioctl %s with a checksum for %s/%s; check the version, or pass --istioctl PATH",
		d.Source(), d.Version, d.os, d.arch)
}

func (d *Download) get(ctx context.Context, name string, limit int, report progress.Func) ([]byte, error) {
	address := d.base.JoinPath(d.Version.String(), name).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if !child.Trustworthy(next.URL) || len(earlier) == maxRedirects {
			return errors.New("the server redirects to plain HTTP, or without end")
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // The wrapper repeats the address, which may hold a token.
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return nil, errNotPublished
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	var body bytes.Buffer
	total := int((max(response.ContentLength, 0) + mebibyte - 1) / mebibyte)
	for done := 1; body.Len() <= limit; done++ {
		read, err := io.CopyN(&body, response.Body, mebibyte)
		if read > 0 {
			report(progress.Event{Kind: progress.Count, Message: "MiB of " + name, Done: done, Total: max(total, done)})
		}
		if errors.Is(err, io.EOF) && body.Len() <= limit {
			return body.Bytes(), nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return nil, errors.New("the answer is far too large")
}

func (d *Download) store(asset string, archive []byte) (string, error) {
	name := "istioctl"
	if d.os == "windows" {
		name += ".exe"
	}
	program, err := fileIn(archive, name)
	if err != nil {
		return "", fmt.Errorf("%s from %s: %w; use another --istioctl-mirror, or pass --istioctl PATH",
			asset, d.Source(), err)
	}
	cache, err := child.CacheFolder()
	path := filepath.Join(cache, "istio-"+d.Version.String(), "bin", name)
	if err == nil {
		err = child.Store(path, bytes.NewReader(program))
	}
	if err != nil {
		return "", fmt.Errorf("saving istioctl in the cache: %w; "+
			"make that folder writable, or pass --istioctl PATH", err)
	}
	return path, nil
}
