package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

// TestScripts holds the lab to the scripts that the simulation follows, so that the two cannot drift apart.
// The first of them explains the format.
func TestScripts(t *testing.T) {
	s := &scripted{cluster: newShop(t)}
	files, err := filepath.Glob("pkg/internal/sim/testdata/*.txt")
	if check(t, err); len(files) == 0 {
		t.Fatal("there is no script")
	}
	heal := func() {}
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		// Each entry is a line, and the indented ones after it.
		for entry := range strings.Lines(strings.ReplaceAll(string(text), "\n  ", "\t")) {
			lines := strings.Split(strings.TrimSpace(entry), "\t")
			switch words := strings.Fields(lines[0]); {
			case lines[0] == "! heal":
				heal()
			case strings.HasPrefix(entry, "! "):
				heal = s.plant(t, words[1], words[2])
			case strings.HasPrefix(entry, "$ "):
				want := map[string][]string{}
				for _, line := range lines[1:] {
					words := strings.Fields(line)
					want[words[0]] = slices.Sorted(slices.Values(append(want[words[0]], words[1:]...)))
				}
				if equal(t, file+": "+lines[0], s.play(t, words[1], words[2:]), want); t.Failed() {
					return
				}
			}
		}
	}
}

type scripted struct {
	*cluster
	// flags go with every command while a fault needs them.
	flags []string
	// faultsWrite is made by a fault, with the same identity as the plugin's writes.
	faultsWrite string
}

func (s *scripted) plant(t *testing.T, fault, object string) (heal func()) {
	namespace, name, _ := strings.Cut(object, "/")
	kubectl := func(args ...string) { s.Run(t, s.Programs.Kubectl, append(args, "-n", namespace)...) }
	neverReady := func(version string, deadline int) {
		kubectl("patch", "deployment", name, "-p", fmt.Sprintf(
			`{"spec":{"progressDeadlineSeconds":%d,"template":{"metadata":{"annotations":{%q:%q}}}}}`,
			deadline, lab.AnnotationNeverReady, version))
	}
	await := func() {
		lab.Eventually(t, func() error {
			return s.Command(t.Context(), s.Programs.Kubectl, "rollout", "status", "deployment", name,
				"-n", namespace).Run()
		})
	}
	switch fault {
	case "never-ready-on-new":
		neverReady(s.Programs.VersionNew, 5)
		await()
	case "never-ready":
		neverReady(lab.AnyVersion, 5)
		kubectl("annotate", "pods", "-l", "app="+name, "--overwrite", lab.AnnotationNeverReady+"="+lab.AnyVersion)
		kubectl("wait", "deployment", name, "--for", "condition=Available=false")
	case "refuse-pods":
		return s.deny(t, "pods", "CREATE", fmt.Sprintf("object.metadata.?labels.app.orValue('') != '%s'", name),
			"run", "probe", "--image=shop.example/probe:1.0", "--labels=app="+name, "-n", namespace)
	case "deny-writes":
		return s.deny(t, "namespaces", "UPDATE", fmt.Sprintf("object.metadata.name != '%s'", namespace),
			"label", "namespace", namespace, "probe=yes")
	case "relabel-at-gate":
		s.flags = []string{
			"--gate-command", s.Programs.Kubectl + " label namespace " + namespace + " " + revisionKey + "=prod",
		}
		s.faultsWrite = "patch /api/v1/namespaces/" + namespace
		return func() {
			s.flags, s.faultsWrite = nil, ""
			kubectl("label", "namespace", namespace, revisionKey+"-")
		}
	default:
		t.Fatalf("there is no fault %s", fault)
	}
	return func() {
		neverReady("", 600)
		await()
	}
}

// deny adds an admission policy. The probe, a kubectl command, shows when it has begun and ceased to hold.
func (s *scripted) deny(t *testing.T, resource, operation, allowed string, probe ...string) (lift func()) {
	policy := tempFile(t, "policy.yaml", fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: scripted}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [%s], operations: [%s]}]
  validations: [{expression: %q}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: scripted}
spec: {policyName: scripted, validationActions: [Deny]}
`, resource, operation, allowed))
	change := func(verb string, denies bool) {
		s.Run(t, s.Programs.Kubectl, verb, "-f", policy)
		lab.Eventually(t, func() error {
			output, err := s.Command(t.Context(), s.Programs.Kubectl,
				append(probe, "--dry-run=server")...).CombinedOutput()
			if (err != nil) != denies {
				return fmt.Errorf("the policy's change has no effect yet: %s", output)
			}
			return nil
		})
	}
	change("apply", true)
	return func() { change("delete", false) }
}

var (
	shortKinds = map[string]string{
		"namespaces": "ns", "deployments": "deploy", "statefulsets": "sts", "daemonsets": "ds", "services": "svc",
		"mutatingwebhookconfigurations": "mwc", "validatingwebhookconfigurations": "vwc",
	}
	scriptedWorkload = regexp.MustCompile(`/(istio-ingressgateway|[a-z]+)-`)
)

// play runs a command, and describes the result as a script does.
func (s *scripted) play(t *testing.T, verb string, args []string) map[string][]string {
	before, err := s.Writes()
	check(t, err)
	var ended result
	switch args = append(args, s.flags...); verb {
	case "canary":
		ended = s.canary(t, args...)
	case "promote":
		ended = s.write(t, verb, args...)
	default:
		ended = s.run(t, append([]string{verb, "--yes"}, args...)...)
	}
	after, err := s.Writes()
	check(t, err)
	phase := decode[api.StatusReport](s.run(t, "status", "-o", "json")).Phase
	got := map[string][]string{"exit": {fmt.Sprint(ended.code), string(phase)}, "leads": nil, "runs": nil, "wrote": nil}
	for _, namespace := range []string{shop.ByTag, shop.ByInjection, shop.ByRevision} {
		if s.injector(t, namespace) == s.newRevision {
			got["leads"] = append(got["leads"], namespace)
		}
	}
	revisions := map[string][]string{}
	for name, pod := range s.state(t).Pods {
		if match := scriptedWorkload.FindStringSubmatch(name); match != nil {
			revisions[match[1]] = append(revisions[match[1]], pod.Revision)
		}
	}
	for name, all := range revisions {
		if slices.Contains(all, oldRevision) {
			name += "*"
		}
		if slices.Contains(all, s.newRevision) {
			got["runs"] = append(got["runs"], name)
		}
	}
	writes := after[len(before):]
	if i := slices.Index(writes, s.faultsWrite); i >= 0 {
		writes = slices.Delete(writes, i, i+1)
	}
	for _, write := range writes {
		if strings.HasPrefix(write, "create ") {
			write += "/+"
		}
		path := strings.Split(strings.NewReplacer(s.newRevision, "new", oldRevision, "old").Replace(write), "/")
		if kind := shortKinds[path[len(path)-2]]; kind != "" {
			got["wrote"] = append(got["wrote"], kind+"/"+path[len(path)-1])
		}
	}
	for key, words := range got {
		got[key] = slices.Compact(slices.Sorted(slices.Values(words)))
	}
	return got
}
