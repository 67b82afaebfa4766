package gate

import (
	"context"
	"os/exec"
)

func shell(ctx context.Context, line string) *exec.Cmd {
	return exec.CommandContext(ctx, "cmd", "/C", line)
}

// cannotRun finds nothing, as cmd has no way to check a line without running it.
func cannotRun(context.Context, string, string) string { return "" }
