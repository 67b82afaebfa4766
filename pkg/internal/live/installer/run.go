package installer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// pipeGrace bounds the wait for a grandchild, such as a credential plugin, that keeps the output open.
const pipeGrace = 2 * time.Second

// program is one run of an installer.
type program struct {
	// name is how errors speak of the run.
	name, path string
	args       []string
	stdin      []byte
	// apart runs the program outside the user's working directory.
	apart bool
	// stderr, if set, gets all that the program prints there.
	stderr *bytes.Buffer
}

// runProgram returns what the program printed on stdout, also when it fails. Without a client, the program
// is told of no cluster.
func runProgram(ctx context.Context, c *kube.Client, p program) ([]byte, error) {
	dir, err := os.MkdirTemp("", "meshupgrade-")
	if err != nil {
		return nil, fmt.Errorf("making a temporary folder for %s: %w", p.name, err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	settings := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(settings, []byte("{}\n"), 0o600); err != nil {
		return nil, err
	}
	kubeconfig := settings
	if c != nil {
		if kubeconfig, err = c.WriteKubeconfig(dir); err != nil {
			return nil, err
		}
	}

	var stdout bytes.Buffer
	stderr := cmp.Or(p.stderr, &bytes.Buffer{})
	command := exec.CommandContext(ctx, p.path, p.args...)
	command.Env = append(slices.DeleteFunc(os.Environ(), redirects), "KUBECONFIG="+kubeconfig, "ISTIOCONFIG="+settings)
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(p.stdin), &stdout, stderr
	if p.apart {
		command.Dir = dir
	}
	command.WaitDelay = pipeGrace
	err = child.RunTied(command)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		said := cmp.Or(child.Tail(stderr.Bytes()), child.Tail(stdout.Bytes()), "it printed nothing")
		return stdout.Bytes(), fmt.Errorf("%s failed (%w): %s", p.name, err, said)
	}
	return stdout.Bytes(), nil
}

func (i *Istioctl) run(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	identity, err := i.impersonation()
	if err != nil {
		return nil, err
	}
	words := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	name := "istioctl " + strings.Join(words, " ")
	p := program{name: name, path: i.path, args: slices.Concat(args, identity), stdin: stdin}
	return runProgram(ctx, i.cluster, p)
}

// impersonation repeats the kubeconfig's as flags. An istioctl that has them obeys only those, and
// without them would act as the user who impersonates.
func (i *Istioctl) impersonation() ([]string, error) {
	if i.cluster == nil {
		return nil, nil
	}
	as := i.cluster.Config.Impersonate
	if as.UserName == "" || !i.Version.Has(release.ImpersonationFlags) {
		return nil, nil
	}
	if len(as.Extra) > 0 {
		return nil, errors.New("istioctl cannot impersonate a user with extra fields; " +
			"drop --as-user-extra, or use that user's own credentials")
	}
	flags := []string{"--as=" + as.UserName, "--as-uid=" + as.UID}
	for _, group := range as.Groups {
		flags = append(flags, "--as-group="+group)
	}
	return flags, nil
}

// redirects reports whether an environment entry could point an installer somewhere else.
func redirects(entry string) bool {
	key, _, _ := strings.Cut(strings.ToUpper(entry), "=")
	return strings.HasPrefix(key, "ISTIOCTL_") || strings.HasPrefix(key, "HELM_KUBE") || key == "KUBERNETES_MASTER"
}
