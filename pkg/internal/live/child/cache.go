// Package child has what is common to the programs that the plugin fetches, keeps and runs.
package child

import (
	"errors"
	"io"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
)

// CacheFolder is where fetched programs are kept.
func CacheFolder() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "kubectl-meshupgrade"), err
}

// Trustworthy reports whether nobody on the way could swap both a program and its checksum.
func Trustworthy(address *url.URL) bool {
	host, _ := netip.ParseAddr(address.Hostname()) // A name gives the zero address, which is not loopback.
	local := host.IsLoopback() || address.Hostname() == "localhost"
	return address.Scheme == "https" || address.Scheme == "http" && local
}

// Store renames a file into place, so that a cut download leaves nothing that could be run.
func Store(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".download-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Chmod(0o700), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
