package cmd

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

func isTerminal(stream io.Reader) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (a *cli) confirm(ctx context.Context, question string) (bool, error) {
	answer, err := a.ask(ctx, question+" [y/N]")
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// ask returns the next line of input. It gives up when ctx ends, which a blocked read would not.
func (a *cli) ask(ctx context.Context, question string) (string, error) {
	a.printer.Prompt(question)
	type reply struct {
		line string
		err  error
	}
	replies := make(chan reply, 1)
	go func() {
		line, err := readLine(a.In)
		replies <- reply{line, err}
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case r := <-replies:
		return strings.TrimSpace(r.line), r.err
	}
}

// readLine reads byte by byte, so that what is typed ahead stays for the next prompt.
func readLine(in io.Reader) (string, error) {
	var line []byte
	for next := make([]byte, 1); ; {
		if _, err := io.ReadFull(in, next); err != nil || next[0] == '\n' {
			return string(line), err
		}
		line = append(line, next[0])
	}
}
