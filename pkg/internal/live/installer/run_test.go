package installer

import "testing"

func TestAnInstallersOutputHoldsNoCredential(t *testing.T) {
	output := "Error: pulling https://ci:hunter2@charts.test: bad value \x1b[31mapiKey\x1b[0m=hunter2\n" +
		"-----BEGIN PRIVATE KEY-----\n1\n2\n3\n4\n5\n6\n7\n8\n9\n-----END PRIVATE KEY-----\n"
	const want = "pulling https://redacted@charts.test: bad value apiKey=redacted\nredacted"
	if got := tail([]byte(output)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
