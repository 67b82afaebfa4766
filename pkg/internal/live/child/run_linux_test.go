package child

import (
	"context"
	"io"
	"os"
	"os/exec"
	"testing"
)

// A pipe ends when the last process that holds it does.
func TestAWrappersChildrenEndWithIt(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	ctx, cancel := context.WithCancel(t.Context())
	command := exec.CommandContext(ctx, "sh", "-c", "(echo; sleep 20; echo survived); :")
	command.Stdout = writer
	go func() {
		_ = RunTied(command) // It is killed.
		writer.Close()
	}()
	_, err = reader.Read(make([]byte, 1))
	cancel()
	if rest, restErr := io.ReadAll(reader); err != nil || restErr != nil || len(rest) > 0 {
		t.Errorf("read %q: %v, %v", rest, err, restErr)
	}
}
