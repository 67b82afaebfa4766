// Package terminal runs a program in a pseudo-terminal, and shows tests the screen that a person would see.
package terminal

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/hinshun/vt10x"
)

const (
	// Columns is the width of the screen.
	Columns = 80
	// rows is so many that nothing scrolls away.
	rows = 1500
	// patience only matters when a test is about to fail.
	patience = 3 * time.Minute
)

// Session is one run of a program.
type Session struct {
	t      testing.TB
	cmd    *exec.Cmd
	pty    *os.File
	screen vt10x.Terminal
	ended  chan struct{}
	// read counts the rows that earlier calls of Expect have passed.
	read int
}

// Start runs cmd. The test's log gets the last screen.
func Start(t testing.TB, cmd *exec.Cmd) *Session {
	t.Helper()
	cmd.Env = append(cmd.Environ(), "TERM=xterm")
	file, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: Columns, Rows: rows})
	if err != nil {
		t.Fatal(err)
	}
	screen := vt10x.New(vt10x.WithSize(Columns, rows))
	s := &Session{t: t, cmd: cmd, pty: file, screen: screen, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		for output := bufio.NewReader(file); s.screen.Parse(output) == nil; {
			continue
		}
	}()
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = errors.Join(cmd.Process.Kill(), cmd.Wait())
		}
		_ = file.Close()
		t.Logf("$ %s\n%s", strings.Join(cmd.Args, " "), s.Screen())
	})
	return s
}

// cells returns the rows down to the cursor.
func (s *Session) cells() [][]vt10x.Glyph {
	s.screen.Lock()
	defer s.screen.Unlock()
	cells := make([][]vt10x.Glyph, s.screen.Cursor().Y+1)
	for y := range cells {
		for x := range Columns {
			cells[y] = append(cells[y], s.screen.Cell(x, y))
		}
	}
	return cells
}

func text(cells []vt10x.Glyph) string {
	var line strings.Builder
	for _, cell := range cells {
		line.WriteRune(cell.Char)
	}
	return line.String()
}

func (s *Session) lines() (lines []string) {
	for _, row := range s.cells() {
		lines = append(lines, strings.TrimRight(text(row), " "))
	}
	return lines
}

// Screen returns all that is shown.
func (s *Session) Screen() string { return strings.Join(s.lines(), "\n") }

// Bottom returns what a terminal of that many rows would still show.
func (s *Session) Bottom(rows int) string {
	lines := s.lines()
	return strings.Join(lines[max(0, len(lines)-rows):], "\n")
}

// Colored reports whether anything is shown in colour.
func (s *Session) Colored() bool {
	for _, row := range s.cells() {
		for _, cell := range row {
			if cell.FG.ANSI() {
				return true
			}
		}
	}
	return false
}

// WantWordsWhole fails the test if the terminal had to wrap a line, other than a command or a path to copy.
func (s *Session) WantWordsWhole() {
	s.t.Helper()
	const wrapped = 1 << 6 // vt10x's attribute bit, which it does not export.
	for _, row := range s.cells() {
		isWrapped := row[Columns-1].Mode&wrapped != 0
		line := text(row)
		if isWrapped && !strings.Contains(line, "kubectl") && !strings.Contains(line, os.TempDir()) {
			s.t.Errorf("a line is wider than the screen: %s", line)
		}
	}
}

// Expect waits until a row below the last answer holds one of the texts, and returns that text.
func (s *Session) Expect(texts ...string) string {
	s.t.Helper()
	deadline := time.After(patience)
	for over := false; ; {
		lines := s.lines()
		unread := strings.Join(lines[min(s.read, len(lines)):], "\n")
		for _, wanted := range texts {
			if strings.Contains(unread, wanted) {
				return wanted
			}
		}
		if over {
			s.t.Fatalf("the screen never showed any of %q", texts)
		}
		select {
		case <-s.ended:
			over = true
		case <-deadline:
			over = true
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Answer waits for a prompt that holds question, and types a line.
func (s *Session) Answer(question, answer string) {
	s.t.Helper()
	if s.Expect(question, "Try again on") != question {
		s.t.Fatalf("a step failed before %q", question)
	}
	s.read = len(s.lines())
	s.Type(answer + "\n")
}

// Type sends keys.
func (s *Session) Type(keys string) {
	s.t.Helper()
	if _, err := s.pty.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
}

// Exits waits for the program to end with that code.
func (s *Session) Exits(code int) {
	s.t.Helper()
	select {
	case <-s.ended:
	case <-time.After(patience):
		s.t.Fatal("the program did not end")
	}
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("the program ended with %v, want exit code %d", err, code)
	}
}
