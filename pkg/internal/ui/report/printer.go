// Package report renders reports and progress events, for people and for programs.
package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

const widthWithoutTerminal = 100

// Printer writes results to stdout and everything else to stderr. It is safe for concurrent use.
type Printer struct {
	out, errOut  stream
	format       Format
	clusterFlags string
	now          func() time.Time

	mu         sync.Mutex // guards both streams and the fields below
	planShown  bool
	eventShown bool
	// afterGap is set while the last line printed is an empty one.
	afterGap bool
	counts   map[api.Object]shownCount
	live     live
	// lastReading is what status --watch printed last.
	lastReading string
}

// New returns a printer for the two streams.
func New(out, errOut io.Writer, options Options) *Printer {
	return &Printer{
		out:          newStream(out, options.Color),
		errOut:       newStream(errOut, options.Color),
		format:       options.Format,
		clusterFlags: options.ClusterFlags,
		now:          time.Now,
		counts:       map[api.Object]shownCount{},
	}
}

// Version prints the output of version.
func (p *Printer) Version(r *api.VersionReport) error {
	return p.result(r, func(g *page) {
		g.line("kubectl meshupgrade " + words.Escape(r.Version))
		g.line("Knows Istio releases up to " + words.Escape(r.NewestIstio))
	})
}

// Error prints why a command failed. It is not wrapped, so that it can be searched for and its commands copied.
func (p *Printer) Error(err error) {
	if err == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	p.say(p.errOut.paint(bad, "error:") + " " + escapeLines(withClusterFlags(err.Error(), p.clusterFlags), "  ") + "\n")
}

// Prompt asks a question, and leaves the cursor one space after it.
func (p *Printer) Prompt(question string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	if !p.afterGap {
		p.say("\n")
	}
	p.afterGap = false
	p.say(p.errOut.paint(strong, escapeLines(question, "  ")) + " ")
}

// say ignores failure: a broken stderr must not stop an upgrade, and leaves nowhere to report it.
func (p *Printer) say(text string) { _, _ = io.WriteString(p.errOut.writer, text) }

func (p *Printer) printsDocument() bool { return p.format == JSON || p.format == YAML }

// result prints a command's result on stdout, as a document or as draw lays it out.
func (p *Printer) result(document any, draw func(*page)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	if !p.printsDocument() {
		return p.show(p.out, draw)
	}
	text, err := encode(document, p.format)
	if err != nil {
		return fmt.Errorf("encoding the report as %s: %w", p.format, err)
	}
	return p.out.write(text)
}

// print writes a finished document to stdout.
func (p *Printer) print(document string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	return p.out.write(document)
}

func (p *Printer) newPage(to stream) *page {
	return &page{stream: to, wide: p.format == Wide, clusterFlags: p.clusterFlags}
}

func (p *Printer) show(to stream, draw func(*page)) error {
	g := p.newPage(to)
	draw(g)
	if g.err != nil {
		return fmt.Errorf("laying out a table: %w", g.err)
	}
	p.afterGap = strings.HasSuffix(g.text.String(), "\n\n")
	return to.write(g.text.String())
}

// stream is a writer and what its reader can display.
type stream struct {
	writer io.Writer
	width  int
	color  bool
	// terminal is set where the cursor can be moved.
	terminal bool
}

func newStream(writer io.Writer, mode ColorMode) stream {
	s := stream{writer: writer, width: widthWithoutTerminal}
	file, ok := writer.(interface{ Fd() uintptr })
	terminal := ok && term.IsTerminal(int(file.Fd()))
	if terminal {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			s.width = width
		}
	}
	s.color, s.terminal = usesColor(mode, terminal), terminal && os.Getenv("TERM") != "dumb"
	return s
}

func usesColor(mode ColorMode, terminal bool) bool {
	if mode == ColorAlways || mode == ColorNever {
		return mode == ColorAlways
	}
	return terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func (s stream) write(text string) error {
	if _, err := io.WriteString(s.writer, text); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}
