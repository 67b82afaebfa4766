package programs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"
)

const heartbeatInterval = 30 * time.Second

// cache is a folder of entries, each either complete or absent.
type cache struct {
	dir      string
	progress io.Writer
}

type entry struct {
	key string
	// task says what fill does and roughly how long that takes.
	task string
	// fill creates the folder dir with the entry's content.
	fill func(dir string) error
}

// ensure returns the entry's folder. Of several processes that miss the same
// entry, one fills it and the others wait.
func (c cache) ensure(ctx context.Context, e entry) (string, error) {
	dir := filepath.Join(c.dir, e.key)
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return "", err
	}
	c.report(e.task)
	defer c.heartbeat(e.task)()

	unlock, err := lockedfile.MutexAt(dir + ".lock").Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(dir) {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := errors.Join(ctx.Err(), os.RemoveAll(partial)); err != nil {
		return "", err
	}
	if err := e.fill(partial); err != nil {
		return "", errors.Join(fmt.Errorf("preparing %s: %w", e.key, err), os.RemoveAll(partial))
	}
	return dir, os.Rename(partial, dir)
}

// heartbeat shows that a long, silent build is alive, until stop is called.
func (c cache) heartbeat(task string) (stop func()) {
	began, quit := time.Now(), make(chan struct{})
	go func() {
		ticker := time.NewTicker(heartbeatInterval)
		defer ticker.Stop()
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
				c.report(fmt.Sprintf("still %s: %s so far", task, time.Since(began).Round(time.Second)))
			}
		}
	}()
	return func() { quit <- struct{}{} }
}

func (c cache) report(line string) {
	_, _ = fmt.Fprintln(c.progress, "lab:", line) // Lost progress must not fail a build.
}

// fingerprint makes a cache key change with everything that shapes the entry.
func fingerprint(inputs ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(inputs, "\x00")))
	return hex.EncodeToString(sum[:4])
}
