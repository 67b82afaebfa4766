package cmd

import (
	"strings"
	"testing"
)

func TestTheNextCommandStaysOnTheSameCluster(t *testing.T) {
	_, out, errOut := runPlugin(t, "precheck", "--to", "1.32.0", "--snapshot", "../../examples/snapshot", "--context", "it's $(prod)", "--token", "hunter2")
	if want := `precheck --to 1.32.0 --context 'it'\''s $(prod)'` + "\n"; !strings.HasSuffix(out, want) {
		t.Errorf("the output does not end in %s:\n%s%s", want, out, errOut)
	}
}
