package lab_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

const newRevision = "new"

// TestLab's subtests share one lab and run in order.
func TestLab(t *testing.T) {
	t.Chdir(filepath.Join("..", ".."))
	l := lab.New(t)
	for _, command := range shop.Install(l.Programs) {
		l.Run(t, command[0], command[1:]...)
	}
	l.Run(t, l.Programs.IstioctlNew, "install", "-y", "--revision", newRevision, "--set", "profile=minimal")

	t.Run("each kind of workload is injected and rolls", func(t *testing.T) {
		for namespace, count := range map[string]int{shop.ByInjection: 3, shop.ByRevision: 3} {
			awaitRevision(t, l, namespace, shop.Revision, count)
			l.Kubectl(t, "label", "namespace", namespace, "istio-injection-", "istio.io/rev="+newRevision,
				"--overwrite")
			l.Kubectl(t, "rollout", "restart", "deployment,statefulset,daemonset", "-n", namespace)
			awaitRevision(t, l, namespace, newRevision, count)
		}
	})

	t.Run("proxies connect to their own istiod", func(t *testing.T) {
		status := l.Run(t, l.Programs.IstioctlNew, "proxy-status", "--revision", newRevision)
		if !regexp.MustCompile(`ledger-0\.payments .*istiod-new-\S+ +` + l.Programs.VersionNew).MatchString(status) {
			t.Errorf("ledger-0 is not on the new istiod:\n%s", status)
		}
		if strings.Contains(status, "ingressgateway") {
			t.Errorf("the gateway left the old istiod:\n%s", status)
		}
	})

	t.Run("config_dump is served by port-forward", func(t *testing.T) {
		gateway := "deployment/istio-ingressgateway.istio-system"
		routes := l.Run(t, l.Programs.IstioctlNew, "proxy-config", "routes", gateway)
		if !strings.Contains(routes, "web.shop") {
			t.Errorf("the gateway lacks the shop's route:\n%s", routes)
		}
	})

	annotate := func(t *testing.T, pod string, annotations ...string) {
		l.Kubectl(t, append([]string{"annotate", "-n", shop.ByInjection, "pod", pod}, annotations...)...)
	}

	t.Run("counters count failed requests", func(t *testing.T) {
		annotate(t, "ledger-0", lab.AnnotationRequestsPerSecond+"=100",
			lab.AnnotationFailRequests+"="+l.Programs.VersionNew)
		awaitMatch(t, `istio_requests_total\{.*response_code="503".*\} [1-9]`, func() string {
			stats := "/api/v1/namespaces/payments/pods/ledger-0:15090/proxy/stats/prometheus"
			return l.Kubectl(t, "get", "--raw", stats)
		})
	})

	t.Run("istiod sees rejected config", func(t *testing.T) {
		annotate(t, "ledger-0", lab.AnnotationRejectConfig+"="+lab.AnyVersion)
		awaitMatch(t, `ledger-0\.payments .*ERROR`, func() string {
			return l.Run(t, l.Programs.IstioctlNew, "proxy-status", "--revision", newRevision, "-v", "1")
		})
	})

	t.Run("a proxy can crash and stay unready", func(t *testing.T) {
		annotate(t, "ledger-1", lab.AnnotationNeverReady+"="+lab.AnyVersion, lab.AnnotationCrashLoop+"="+lab.AnyVersion)
		awaitMatch(t, `ledger-1 +1/2 +\S*CrashLoopBackOff +[1-9]`, func() string {
			return l.Kubectl(t, "get", "pod", "ledger-1", "-n", shop.ByInjection)
		})
	})

	t.Run("only the user's writes are listed", func(t *testing.T) {
		before, err := l.Writes()
		if err != nil {
			t.Fatal(err)
		}
		l.Kubectl(t, "label", "namespace", shop.ByTag, "team=a", "--dry-run=server")
		l.Kubectl(t, "rollout", "restart", "deployment/web", "-n", shop.ByTag)
		l.Kubectl(t, "rollout", "status", "deployment/web", "-n", shop.ByTag, "--timeout", "2m")
		after, err := l.Writes()
		if err != nil {
			t.Fatal(err)
		}
		got, want := after[len(before):], []string{"patch /apis/apps/v1/namespaces/shop/deployments/web"}
		if !slices.Equal(got, want) {
			t.Errorf("writes = %q, want %q", got, want)
		}
	})

	t.Run("the charts are stamped like a release", func(t *testing.T) {
		for charts, version := range map[string]string{
			l.Programs.ChartsOld: l.Programs.VersionOld,
			l.Programs.ChartsNew: l.Programs.VersionNew,
		} {
			manifest := l.Run(t, l.Programs.Helm, "template", filepath.Join(charts, "istiod"))
			if image := "docker.io/istio/pilot:" + version; !strings.Contains(manifest, image) {
				t.Errorf("%s does not run %s", charts, image)
			}
		}
	})

	t.Run("Stop leaves no process", func(t *testing.T) {
		if len(processesUsing(t, l.Dir)) == 0 {
			t.Fatal("found none of the lab's processes")
		}
		l.Stop()
		if left := processesUsing(t, l.Dir); len(left) > 0 {
			t.Errorf("still running: %q", left)
		}
	})
}

func awaitRevision(t *testing.T, l *lab.Lab, namespace, revision string, count int) {
	t.Helper()
	lab.Eventually(t, func() error {
		pods, err := l.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if got := pod.Annotations["istio.io/rev"]; got != revision || !lab.PodReady(&pod) {
				return fmt.Errorf("pod %s: revision %q, ready %t; want it ready on %s",
					pod.Name, got, lab.PodReady(&pod), revision)
			}
		}
		if len(pods.Items) != count {
			return fmt.Errorf("%s has %d pods, want %d", namespace, len(pods.Items), count)
		}
		return nil
	})
}

func awaitMatch(t *testing.T, pattern string, read func() string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	lab.Eventually(t, func() error {
		if text := read(); !wanted.MatchString(text) {
			return fmt.Errorf("no match for %s in:\n%s", pattern, text)
		}
		return nil
	})
}

// processesUsing returns the command lines that name a file in dir, as each of a lab's programs does.
func processesUsing(t *testing.T, dir string) []string {
	t.Helper()
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is well formed.
	if len(paths) == 0 {
		t.Skip("listing processes needs /proc")
	}
	var found []string
	for _, path := range paths {
		if line, err := os.ReadFile(path); err == nil && strings.Contains(string(line), dir+"/") {
			found = append(found, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return found
}
