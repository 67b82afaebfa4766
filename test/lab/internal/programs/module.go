package programs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
)

// module is a Go module pinned by a folder under test/tools.
type module struct {
	dir, path, version string
	goMod              string
}

func (b *builder) module(folder, path string) (module, error) {
	m := module{dir: filepath.Join(b.tools, folder), path: path}
	goMod, err := os.ReadFile(filepath.Join(m.dir, "go.mod"))
	if err != nil {
		return module{}, err
	}
	m.goMod = string(goMod)
	if m.version = requiredVersion(m.goMod, path); m.version == "" {
		return module{}, fmt.Errorf("%s/go.mod does not require %s", m.dir, path)
	}
	return m, nil
}

func requiredVersion(goMod, path string) string {
	for line := range strings.Lines(goMod) {
		fields := strings.Fields(strings.TrimPrefix(line, "require "))
		if len(fields) >= 2 && fields[0] == path && strings.HasPrefix(fields[1], "v") {
			return fields[1]
		}
	}
	return ""
}

// download returns the module's source folder.
func (m module) download(ctx context.Context) (string, error) {
	output, err := m.runGo(ctx, "mod", "download", "-json", m.path)
	if err != nil {
		return "", err
	}
	var downloaded struct{ Dir string }
	if err := json.Unmarshal(output, &downloaded); err != nil {
		return "", fmt.Errorf("locating %s: %w", m.path, err)
	}
	return downloaded.Dir, nil
}

func (m module) runGo(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = m.dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return run(cmd)
}

// recipe says how to compile programs from a module.
type recipe struct {
	name, version, duration string
	// packages maps each program's name to its main package, relative to the module.
	packages map[string]string
	tags     string
	// stamps are the linker's -X assignments.
	stamps []string
}

// compile returns the folder that holds the recipe's programs.
func (b *builder) compile(ctx context.Context, m module, r recipe) (string, error) {
	ldflags := strings.Join(append([]string{"-s -w"}, r.stamps...), " -X ")
	return b.ensure(ctx, entry{
		key:  fmt.Sprintf("%s-%s-%s", r.name, r.version, fingerprint(m.goMod, r.tags, ldflags)),
		task: fmt.Sprintf("building %s %s (once, about %s on 2 cores)", r.name, r.version, r.duration),
		fill: func(dir string) error {
			for name, pkg := range r.packages {
				_, err := m.runGo(ctx, "build", "-trimpath", "-tags", r.tags, "-ldflags", ldflags,
					"-o", filepath.Join(dir, name), m.path+pkg)
				if err != nil {
					return err
				}
			}
			return nil
		},
	})
}

// run returns cmd's standard output, or an error that quotes all it printed.
func run(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	child, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	if err := child.Wait(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.Bytes(), nil
}
