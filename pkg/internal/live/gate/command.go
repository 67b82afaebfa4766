package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

const outputKept = 1000

// command runs the user's own command line. Names from the cluster reach it only as variables, never as part of it.
func (s *soak) command(ctx context.Context, evidence *step.Evidence) {
	object := api.Object{Kind: "Command", Name: "--gate-command"}
	dir, err := os.MkdirTemp("", "meshupgrade-")
	var kubeconfig string
	if err == nil {
		defer os.RemoveAll(dir)
		kubeconfig, err = s.Cluster.WriteKubeconfig(dir)
	}
	if err != nil {
		evidence.Unseen[step.GateCommand] = api.Problem{Object: object, Reason: err.Error()}
		return
	}
	var namespaces, workloads []string
	for _, member := range s.gate.Members {
		namespaces = append(namespaces, member.Namespace)
		workloads = append(workloads, member.Kind+"/"+member.Namespace+"/"+member.Name)
	}
	slices.Sort(namespaces)
	// The first file makes this cluster and identity the current ones. The user's own keep their other contexts.
	kubeconfigs := append([]string{kubeconfig}, s.Cluster.Kubeconfigs...)
	reason := runLine(ctx, s.gate.Gates, s.Timeout,
		"KUBECONFIG="+strings.Join(kubeconfigs, string(os.PathListSeparator)),
		"MESHUPGRADE_CONTEXT="+s.Cluster.Name,
		"MESHUPGRADE_REVISION="+s.gate.Revision,
		"MESHUPGRADE_NAMESPACES="+strings.Join(slices.Compact(namespaces), ","),
		"MESHUPGRADE_WORKLOADS="+strings.Join(workloads, ","))
	if evidence.Alarms[step.GateCommand] = nil; reason != "" {
		evidence.Alarms[step.GateCommand] = []api.Problem{{Object: object, Reason: reason}}
	}
}

// CheckCommand finds a gate command that cannot run. It does not run it: a dry run must have no effects.
func CheckCommand(ctx context.Context, gates step.Gates) error {
	if !gates.Runs(step.GateCommand) {
		return nil
	}
	if reason := cannotRun(ctx, gates.Command, gates.CommandDir); reason != "" {
		return fmt.Errorf("--gate-command cannot run: %s; correct it", redact.Text(reason))
	}
	return nil
}

// runLine says why a command line failed, or returns "".
func runLine(ctx context.Context, gates step.Gates, timeout time.Duration, env ...string) string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	command := shell(ctx, gates.Command)
	command.Dir = gates.CommandDir
	var output tail
	command.Env = append(command.Environ(), env...)
	command.Stdout, command.Stderr, command.WaitDelay = &output, &output, time.Second
	err := command.Run()
	// ErrWaitDelay means that it succeeded, and left something running that holds its output.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return ""
	}
	reason := err.Error()
	if ctx.Err() != nil {
		reason = "it did not end within " + timeout.String()
	}
	if said := strings.Fields(redact.Text(strings.ToValidUTF8(string(output), ""))); len(said) > 0 {
		reason += ": " + strings.Join(said, " ")
	}
	return reason
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-outputKept):]
	return len(data), nil
}
