package twin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// versionTimeout is for a program that only prints a line.
const versionTimeout = 30 * time.Second

// Supported returns an error on a system that cannot run istiod.
func Supported(system string) error {
	if system == "linux" {
		return nil
	}
	return errors.New("a twin runs Istio's pilot-discovery, which is built for Linux only; save the cluster with: " +
		"kubectl meshupgrade snapshot prod.json.gz, and run this command with --snapshot prod.json.gz " +
		"in a CI job, a Linux container or WSL")
}

// Named is a pilot-discovery that the user has at hand.
type Named struct {
	Version release.Version
	Path    string
}

// ParseNamed reads VERSION=PATH.
func ParseNamed(text string) (Named, error) {
	given, location, _ := strings.Cut(text, "=")
	v, err := release.Parse(given)
	if err != nil || location == "" {
		return Named{}, fmt.Errorf("--istiod %s is not VERSION=PATH, as in --istiod 1.32.0=bin/pilot-discovery", text)
	}
	// The twin runs in another folder.
	location, err = filepath.Abs(location)
	return Named{v, location}, err
}

// Identify checks that a program is the pilot-discovery of a version.
func Identify(ctx context.Context, program string, want release.Version) error {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	ask := func(args ...string) ([]byte, error) {
		var output bytes.Buffer
		command := exec.CommandContext(ctx, program, args...)
		command.Env, command.Stdout, command.WaitDelay = []string{}, &output, time.Second
		if err := child.RunTied(command); command.ProcessState == nil {
			return nil, fmt.Errorf("cannot run %s: %w", program, cmp.Or(errors.Unwrap(err), err))
		}
		return output.Bytes(), nil
	}
	// istioctl reports its version in the same words, but would ask a cluster first.
	if help, err := ask("discovery", "--help"); err != nil {
		return err
	} else if !bytes.Contains(help, []byte("--grpcAddr")) {
		return fmt.Errorf("%s is not Istio's pilot-discovery", program)
	}
	output, err := ask("version", "--output=json")
	if err != nil {
		return err
	}
	if found, err := child.ReportedVersion(output); err != nil {
		return fmt.Errorf("%s does not report its version", program)
	} else if !want.Admits(found) {
		return fmt.Errorf("%s is istiod %s, but %s is needed", program, found, want.AsGiven())
	}
	return nil
}
