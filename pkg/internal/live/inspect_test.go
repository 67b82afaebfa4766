package live

import (
	"fmt"
	"strings"
	"testing"
)

func TestAProxysLogLosesItsCredentials(t *testing.T) {
	got := logLines("\"GET /pay?k=hunter2 HTTP/1.1\" 503\r\nauthorization: Bearer hunter2hunter2\n")
	if len(got) != 2 || strings.Contains(fmt.Sprint(got), "hunter2") || !strings.HasSuffix(got[0], "503") {
		t.Errorf("got %q", got)
	}
}
