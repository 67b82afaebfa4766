// Command catalog writes the support catalog from a clone of istio/istio.io and the tags of one of istio/istio.
// It reads only those two folders.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

func main() {
	site := flag.String("site", "", "Clone of istio/istio.io")
	istio := flag.String("istio", "", "Clone of istio/istio, with its tags")
	out := flag.String("o", "catalog.yaml", "File to write")
	flag.Parse()
	if err := write(*site, *istio, *out, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// write tells log where it did not take a bulletin at its word.
func write(site, istio, out string, log io.Writer) error {
	if site == "" || istio == "" {
		return errors.New("name both clones, as in: make catalog SITE=../istio.io ISTIO=../istio")
	}
	tags, err := git(istio, "tag", "--list")
	if err != nil {
		return err
	}
	// The facts are as old as the clone, whatever today is.
	committed, err := git(site, "log", "-1", "--format=%cs")
	if err != nil {
		return err
	}
	date, err := time.Parse(time.DateOnly, committed)
	if err != nil {
		return fmt.Errorf("the date of the last commit in %s: %w", site, err)
	}
	catalog, err := upstream{os.DirFS(site), releases(tags), log}.catalog(support.Day(date))
	if err != nil {
		return err
	}
	text, err := catalog.YAML()
	if err != nil {
		return err
	}
	return os.WriteFile(out, text, 0o644)
}

func git(dir string, args ...string) (string, error) {
	output, err := exec.Command("git", append([]string{"-C", dir}, args...)...).Output()
	if err != nil {
		return "", fmt.Errorf("git %s in %s: %w; name a git clone", args[0], dir, err)
	}
	return strings.TrimSpace(string(output)), nil
}

// releases returns the tags that are releases, oldest first.
func releases(tags string) (all []release.Version) {
	for tag := range strings.FieldsSeq(tags) {
		if v, err := release.Parse(tag); err == nil && !v.AnyPatch && v.Suffix == "" {
			all = append(all, v)
		}
	}
	slices.SortFunc(all, release.Version.Compare)
	return all
}
