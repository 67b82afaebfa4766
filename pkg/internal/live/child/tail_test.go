package child

import (
	"testing"
)

func TestAnInstallersOutputHoldsNoCredential(t *testing.T) {
	output := "Error: pulling https://ci:hunter2@charts.test: bad value \x1b[31mapiKey\x1b[0m=hunter2\n" +
		"-----BEGIN PRIVATE KEY-----\n1\n2\n3\n4\n5\n6\n7\n8\n9\n-----END PRIVATE KEY-----\n"
	const want = "pulling https://redacted@charts.test: bad value apiKey=redacted\nredacted"
	if got := Tail([]byte(output)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTail(t *testing.T) {
	for output, want := range map[string]string{
		"progress\n\x1b[31mError: no\x07such profile\x1b[0m\n\nsee help\n": "no such profile\nsee help",
		"1\n2\n3\n4\n5\n6\n7\n8\n9":                                        "2\n3\n4\n5\n6\n7\n8\n9",
	} {
		if got := Tail([]byte(output)); got != want {
			t.Errorf("tail = %q, want %q", got, want)
		}
	}
}
