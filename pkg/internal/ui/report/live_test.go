package report

import (
	"strings"
	"testing"
	"time"

	"github.com/hinshun/vt10x"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

func TestTheLiveTableIsDrawnOverItself(t *testing.T) {
	screen := vt10x.New(vt10x.WithSize(80, 50))
	_, _ = screen.Write([]byte("\x1b[20h")) // A newline returns the cursor, as in a terminal's driver.
	p := New(screen, screen, Options{})
	p.errOut.width, p.errOut.terminal, p.now = 80, true, func() time.Time { return noon }
	shows := func(want ...string) {
		t.Helper()
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.live.rows) > 0 {
			p.redraw()
		}
		got := strings.Join(strings.Fields(screen.String()), " ")
		for _, text := range append(want, "Move shop", "PODS MOVED") {
			if strings.Count(got, text) != 1 {
				t.Errorf("the screen does not show %q once:\n%s", text, strings.TrimSpace(screen.String()))
			}
		}
	}

	workloads := deployments(30)
	workloads[0].Name = strings.Repeat("long", 20)
	p.Event(progress.Event{Kind: progress.Stage, Message: "Move shop"})
	for i, w := range workloads {
		p.Event(progress.Event{Kind: progress.Started, Object: w, Total: 3, Until: noon.Add(time.Minute)})
		if i < 29 {
			p.Event(progress.Event{Kind: progress.Finished, Object: w})
		}
	}
	p.Event(progress.Event{Kind: progress.Count, Object: workloads[29], Done: 1, Total: 3})
	p.Event(progress.Event{Message: "a line between"})
	shows("a line between", "web-029 1/3 waiting for pods 1m0s", "and 20 more")

	p.Event(progress.Event{Kind: progress.Finished, Object: workloads[29]})
	p.Event(progress.Event{Kind: progress.Soaking, Until: noon.Add(30 * time.Second)})
	shows("web-001 3/3 soaking 30s")
	p.Event(progress.Event{Kind: progress.Judged, Message: gatePassed})
	p.Prompt("Go on?")
	shows("web-001 3/3 passed -", "Go on?")
}

func TestTheWaveTableFitsLongNames(t *testing.T) {
	g := &page{stream: stream{width: 80}}
	g.waveTable([]waveRow{
		{
			object: api.Object{Kind: "Deployment", Namespace: "istio-system", Name: "istio-ingressgateway"},
			total:  2, gate: gateWaiting,
		},
		{
			object: api.Object{Kind: "Deployment", Namespace: "shop", Name: strings.Repeat("long", 30)},
			total:  2, gate: gateWaiting,
		},
	}, time.Time{})
	for line := range strings.Lines(g.text.String()) {
		if len(line) > len("\n")+80 {
			t.Errorf("too wide: %s", line)
		}
	}
	text := g.text.String()
	if !strings.Contains(text, "\nistio-system/istio-ingressgateway ") || !strings.Contains(text, "...  0/2") {
		t.Errorf("want one name whole and one cut:\n%s", text)
	}
}
