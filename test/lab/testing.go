package lab

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/programs"
)

const (
	tailLines = 20
	// patience is generous because it only matters when a test is about to fail.
	patience = 2 * time.Minute
)

// New starts a lab that stops when the test ends. A failed test logs the end of each program's log.
func New(t testing.TB) *Lab {
	t.Helper()
	return NewWithOptions(t, Options{})
}

// NewWithOptions is New with options.
func NewWithOptions(t testing.TB, options Options) *Lab {
	t.Helper()
	if options.Progress == nil {
		options.Progress = os.Stderr
	}
	l, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer l.Stop()
		if t.Failed() {
			l.logTails(t)
		}
	})
	return l
}

func (l *Lab) logTails(t testing.TB) {
	logs, err := os.ReadDir(l.path("logs"))
	if err != nil {
		t.Logf("reading the lab's logs: %v", err)
	}
	for _, log := range logs {
		t.Logf("end of %s:\n%s", path.Join(l.Name, log.Name()), process.Tail(l.path("logs", log.Name()), tailLines))
	}
}

// Run runs program against the lab and returns its standard output. A failure ends the test.
func (l *Lab) Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	return output(t, l.Command(t.Context(), program, args...))
}

// Kubectl is Run for kubectl.
func (l *Lab) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return l.Run(t, l.Programs.Kubectl, args...)
}

// Apply applies the objects of a YAML manifest.
func (l *Lab) Apply(t testing.TB, manifest string) {
	t.Helper()
	if err := l.apply(t.Context(), manifest); err != nil {
		t.Fatal(err)
	}
}

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := capture(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return stdout
}

// Eventually repeats check until it returns nil, and ends the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", patience, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// PodReady reports whether the pod's Ready condition is true.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Release holds the paths of what builds, checks and installs a release.
type Release = programs.Release

// ReleasePrograms returns GoReleaser and krew. Without them the test is skipped, outside CI.
func ReleasePrograms(t testing.TB) *Release {
	t.Helper()
	release, err := programs.PrepareRelease(t.Context(), os.Stderr)
	if err != nil {
		SkipOutsideCI(t, err)
	}
	return release
}
