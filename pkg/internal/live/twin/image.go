package twin

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

const (
	programName = "pilot-discovery"
	programPath = "/usr/local/bin/" + programName
	mebibyte    = 1 << 20
	// maxProgram is several times the real size.
	maxProgram = 1024 * mebibyte
)

// Image is a pilot image, from which only the one program is taken.
type Image struct {
	reference name.Reference
	cache     string
}

// ParseImage sends no request.
func ParseImage(text string) (Image, error) {
	reference, err := name.ParseReference(text)
	if err != nil {
		return Image{}, fmt.Errorf("%q is not the name of an image", text)
	}
	cache, err := child.CacheFolder()
	return Image{reference, filepath.Join(cache, "istiod")}, err
}

// index is the file that remembers which digest the image's name led to.
func (i Image) index() string {
	return filepath.Join(i.cache, "names", fmt.Sprintf("%x", sha256.Sum256([]byte(i.reference.Name()+runtime.GOARCH))))
}

func (i Image) pathOf(digest v1.Hash) string {
	return filepath.Join(i.cache, digest.Algorithm+"-"+digest.Hex, programName)
}

// Cached returns the program that was taken from this image before, or "".
func (i Image) Cached() string {
	text, _ := os.ReadFile(i.index()) // What cannot be read is fetched again.
	if digest, err := v1.NewHash(string(text)); err == nil {
		if _, err := os.Stat(i.pathOf(digest)); err == nil {
			return i.pathOf(digest)
		}
	}
	return ""
}

// Pull uses the registry login that Docker has, and returns the program's place in the cache.
func (i Image) Pull(ctx context.Context, report progress.Func) (string, error) {
	image, err := remote.Image(i.reference, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
		remote.WithTransport(onlyTrustworthy{remote.DefaultTransport}))
	if err != nil {
		return "", err
	}
	digest, err := image.Digest()
	if err != nil {
		return "", err
	}
	if _, missing := os.Stat(i.pathOf(digest)); missing != nil {
		if err := extract(image, i.pathOf(digest), report); err != nil {
			return "", err
		}
	}
	return i.pathOf(digest), child.Store(i.index(), strings.NewReader(digest.String()))
}

// extract begins with the top layer, so that the base image is never fetched.
func extract(image v1.Image, to string, report progress.Func) error {
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	for _, layer := range slices.Backward(layers) {
		if found, err := extractFrom(layer, to, report); found || err != nil {
			return err
		}
	}
	return errors.New("it holds no " + programPath)
}

func extractFrom(layer v1.Layer, to string, report progress.Func) (found bool, err error) {
	content, err := layer.Uncompressed()
	if err != nil {
		return false, err
	}
	defer content.Close()
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		case path.Join("/", header.Name) != programPath || header.Typeflag != tar.TypeReg:
		case header.Size > maxProgram:
			return false, fmt.Errorf("its %s is larger than %d MiB", programName, maxProgram/mebibyte)
		default:
			return true, child.Store(to, &download{file: archive, layer: content, size: header.Size, report: report})
		}
	}
}

// download is a file that ends only when its whole layer has been read, which is when the digest is checked.
type download struct {
	file, layer io.Reader
	size, done  int64
	report      progress.Func
}

func (d *download) Read(into []byte) (int, error) {
	n, err := d.file.Read(into)
	whole := func(bytes int64) int { return int((bytes + mebibyte - 1) / mebibyte) }
	if before := whole(d.done); whole(d.done+int64(n)) > before {
		d.report(
			progress.Event{
				Kind:    progress.Count,
				Message: "MiB of " + programName,
				Done:    before + 1,
				Total:   whole(d.size),
			},
		)
	}
	if d.done += int64(n); errors.Is(err, io.EOF) {
		_, rest := io.Copy(io.Discard, d.layer)
		err = cmp.Or(rest, err)
	}
	return n, err
}

// onlyTrustworthy stops the library from falling back to plain HTTP on a private network.
type onlyTrustworthy struct{ http.RoundTripper }

func (o onlyTrustworthy) RoundTrip(request *http.Request) (*http.Response, error) {
	if !child.Trustworthy(request.URL) {
		return nil, errors.New("plain HTTP is not used for a program that runs with your rights")
	}
	return o.RoundTripper.RoundTrip(request)
}
