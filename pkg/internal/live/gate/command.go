package gate

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const outputKept = 1000

// command runs the user's own command line. Names from the cluster reach it only as variables, never as part of that line.
func (g *Gates) command(ctx context.Context, s *soak) api.GateCheck {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", "-c", g.Command)
	if runtime.GOOS == "windows" {
		command = exec.CommandContext(ctx, "cmd", "/C", g.Command)
	}
	var workloads []string
	for _, member := range s.members {
		workloads = append(workloads, member.Kind+"/"+member.Namespace+"/"+member.Name)
	}
	command.Env = append(command.Environ(), "MESHUPGRADE_REVISION="+s.Revision,
		"MESHUPGRADE_NAMESPACES="+strings.Join(s.namespaces(), ","), "MESHUPGRADE_WORKLOADS="+strings.Join(workloads, ","))
	var output tail
	command.Stdout, command.Stderr, command.WaitDelay = &output, &output, time.Second
	err := command.Run()
	// ErrWaitDelay means that it succeeded, and left something running that holds its output.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return api.GateCheck{Result: api.GatePassed, Summary: "the gate command succeeded"}
	}
	reason := err.Error()
	if ctx.Err() != nil {
		reason = "it did not end within " + g.Timeout.String()
	}
	if said := strings.Join(strings.Fields(strings.ToValidUTF8(string(output), "")), " "); said != "" {
		reason += ": " + said
	}
	return api.GateCheck{Result: api.GateFailed, Summary: "the gate command failed",
		Problems: []api.Problem{{Object: api.Object{Kind: "Command", Name: "--gate-command"}, Reason: reason}}}
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-outputKept):]
	return len(data), nil
}
