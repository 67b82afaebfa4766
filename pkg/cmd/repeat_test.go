package cmd

import (
	"strings"
	"testing"
)

func TestTheNextCommandStaysOnTheSameCluster(t *testing.T) {
	_, out, errOut := runPlugin(t, "precheck", "--to", "1.32.0", "--snapshot", "../../examples/snapshot",
		"--waive", "config-pinned-to-revision,gateway-rbac-filter-renamed",
		"--context", "it's $(prod)", "--token", "hunter2")
	if want := `canary --to 1.32.0 --context 'it'\''s $(prod)'` + "\n"; !strings.HasSuffix(out, want) {
		t.Errorf("the output does not end in %s:\n%s%s", want, out, errOut)
	}
}

func TestTheGuideRepeatsItsFlagsButNoCredential(t *testing.T) {
	guide, _, err := newRoot().Find([]string{"guide"})
	if err == nil {
		const given = "--to 1.32 -f a.yaml -f b.yaml --set token=hunter2 --evict --soak 5m --waves 50% --token hunter2"
		err = guide.ParseFlags(strings.Fields(given))
	}
	if err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]string{
		"precheck":   " -f a.yaml -f b.yaml --set ...",
		"canary":     " --evict -f a.yaml -f b.yaml --set ... --soak 5m0s",
		"promote":    " --evict -f a.yaml -f b.yaml --set ... --soak 5m0s --waves 50%",
		"proxy-diff": "",
	} {
		if got := new(cli).sharedFlags(guide)(command); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
