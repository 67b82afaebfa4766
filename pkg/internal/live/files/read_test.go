package files

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	yamlA = "apiVersion: v1\nkind: Service\nmetadata:\n  name: a\n"
	yamlB = "apiVersion: v1\nkind: Service\nmetadata:\n  name: b\n"
	jsonA = `{"apiVersion":"v1","kind":"Service","metadata":{"name":"a"}}`
	jsonB = `{"metadata":{"name":"b"},"kind":"Service","apiVersion":"v1"}`
)

func read(text string) (*snapshot.Snapshot, error) {
	return Read([]string{"-"}, strings.NewReader(text))
}

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func contents(s *snapshot.Snapshot) string {
	var names []string
	for _, r := range snapshot.Resources() {
		for _, object := range s.Objects(r) {
			names = append(names, object.GetNamespace()+"/"+object.GetName())
		}
	}
	return strings.Join(names, " ")
}

func yamlList(item string) string { return "apiVersion: v1\nitems:\n- " + item + "\nkind: List\n" }

func zipped(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return out.String()
}

var twoServices = map[string]string{
	"stream":         "---\n# nothing\n---\n" + yamlA + "---\n{}\n---\n" + yamlB + "---\n",
	"appended":       yamlA + yamlB,
	"appended lists": yamlList(jsonA) + yamlList(jsonB),
	"repeated":       yamlA + "---\n" + yamlB + "---\n" + yamlA,
	"JSON stream":    jsonA + jsonB + "\nnull\n",
	"JSON with ---":  jsonA + "\n---\n" + jsonB,
	"JSON array":     "[" + jsonA + "," + jsonB + "]",
	"nested list": `{"apiVersion":"v1","items":[` + jsonA +
		`,{"kind":"List","items":[` + jsonB + `]}],"kind":"List"}`,
	"raw API list": `{"apiVersion":"v1","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}],` +
		`"kind":"ServiceList"}`,
	"anchors":       yamlList("&a " + jsonA + "\n- {<<: *a, metadata: {name: b}}"),
	"gzip":          zipped(yamlA) + zipped(yamlB),
	"CRLF and BOMs": strings.ReplaceAll("\uFEFF"+yamlA+"\uFEFF"+yamlB, "\n", "\r\n"),
	"UTF-16":        "\xff\xfe" + strings.Join(strings.Split(yamlA+yamlB, ""), "\x00") + "\x00",
	"unread kinds": jsonA + jsonB + `{"apiVersion":"serving.knative.dev/v1","kind":"Service","spec":1}` +
		`{"apiVersion":"x.example/v1","kind":"AllowList","spec":{}}`,
	"unlisted things": jsonA + jsonB + `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"app"}}` +
		`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"a.x.example"}}`,
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	for name, text := range twoServices {
		t.Run(name, func(t *testing.T) {
			s, err := read(text)
			must(t, err)
			if got := contents(s); got != "default/a default/b" {
				t.Errorf("got %q", got)
			}
			if !s.Manifests || s.Unseen(snapshot.Services.Resource) == "" {
				t.Error("manifests pass for a cluster's own list")
			}
		})
	}
}

func TestBadInputNamesThePlace(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	saved := strings.TrimSpace(written(t, snapshot.New()))
	pods := func(fields string) string {
		return `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"},` + fields + `}]}`
	}
	for _, c := range [][2]string{
		{"", "holds no Kubernetes object"},
		{"NAME READY\nweb 1/1\n", "line 1: this is not a Kubernetes object"},
		{yamlA + "---\nreplicas: 1\n", "line 6: this object lacks apiVersion or kind"},
		{yamlA + "---\n" + yamlB + "spec: {ports: 3}\n", "line 6: cannot read Service b"},
		{strings.Replace(yamlA, "Service", "service", 1), "check the spelling"},
		{strings.Replace(yamlA, "Service", "Service.", 1), "check the spelling"},
		{`{"apiVersion":"v1","kind":"list","items":[` + jsonA + `]}`, "check the spelling"},
		{`{"apiVersion":"v1","kind":"Servicelist","items":[` + jsonA + `]}`, "check the spelling"},
		{strings.Replace(saved, `"Snapshot"`, `"snapshot"`, 1), "check the spelling"},
		{strings.Replace(saved, `"objects":0`, `"objects":"0"`, 1), "objects holds an unexpected string"},
		{"```yaml\n" + yamlA + "```\n", "line 1: not valid YAML: this is a Markdown code fence"},
		{yamlA + "kind: Pod\n", `line 5: "kind" is there twice`},
		{yamlA + "spec: [\n", "line 5"},
		{"apiVersion: v1\nkind: Service\n", "no metadata.name"},
		{"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\n", "has no containers"},
		{strings.TrimSuffix(yamlList(jsonA), "kind: List\n"), "lacks its kind"},
		{jsonA + "\n" + jsonB[:30], "line 2: the file ends inside"},
		{jsonA + "\n{\"kind\":\n\nx}", "line 4: not valid JSON"},
		{`{"kind":"PodList","metadata":{"continue":"x"},"items":[]}`, "one page of several"},
		{`{"apiVersion":"v1","kind":"List","Items":[` + jsonA + `]}`, `no items, but "Items"`},
		{`{"apiVersion":"apps/v1","kind":"DeploymentList","itmes":[]}`, `no items, but "itmes"`},
		{pods(`"spec":{"containers":[{"name":"a"}]},"spec":{"containers":[{"name":"b"}]}`), `"spec" is there twice`},
		{pods(`"apiVersion":"other/v1"`), "in a PodList"},
		{pods(`"spec":{"nodeName":1}`), "nodeName"},
		{pods(`"spec":{"containers":1}`), "cannot read Pod a: in its spec"},
		{zipped(yamlA)[:30], "cut off"},
		{bomb, "aliases stand for more"},
		{"a: &a [*a]", "deeper than"},
		{"a: &a {<<: *a}", "deeper than"},
		{strings.Repeat("[", 200) + "{}" + strings.Repeat("]", 200), "deeper than"},
		{strings.Repeat("#", maxYAMLSize+1), "limit of 64 MiB"},
		{strings.Replace(saved, `"formatVersion":2`, `"formatVersion":3`, 1), "update the plugin"},
		{strings.Replace(saved, `"objects":0`, `"objects":1`, 1), "should hold 1 objects"},
	} {
		_, err := read(c[0])
		if err == nil || !strings.HasPrefix(err.Error(), "standard input") || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.60q: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestOnlyAClustersListShowsAKindInFull(t *testing.T) {
	s, err := read(yamlList(`{apiVersion: v1, kind: Service, metadata: {name: a, uid: "1"}}`))
	must(t, err)
	for _, r := range snapshot.Resources() {
		if seen := s.Unseen(r) == ""; s.Manifests || seen != (r == snapshot.Services.Resource) {
			t.Errorf("%s: seen = %t, manifests = %t", r, seen, s.Manifests)
		}
	}
}

func TestSnapshotsOfTwoClustersAreRefused(t *testing.T) {
	saved := written(t, snapshot.New())
	_, err := read(saved + strings.Replace(saved, `"cluster":""`, `"cluster":"other"`, 1))
	if err == nil || !strings.Contains(err.Error(), "one cluster at a time") {
		t.Errorf("got %v", err)
	}
}

func TestDefaults(t *testing.T) {
	s, err := read(yamlA + "spec: {ports: [{port: 80}], publishNotReadyAddresses: yes}\n---\n" +
		`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop","namespace":"x"}}` + "\n---\n" +
		"{apiVersion: networking.istio.io/v1alpha3, kind: DestinationRule, metadata: {name: d}, spec: {host: a}}")
	must(t, err)
	spec := snapshot.Services.Get(s, "default", "a").Spec
	if spec.Type != corev1.ServiceTypeClusterIP || spec.Ports[0].TargetPort.IntVal != 80 ||
		!spec.PublishNotReadyAddresses {
		t.Errorf("got %+v", spec)
	}
	if snapshot.Namespaces.Get(s, "", "shop").Labels[corev1.LabelMetadataName] != "shop" ||
		snapshot.DestinationRules.Get(s, "default", "d").Spec.GetHost() != "a" {
		t.Error("the namespace lacks its name label, or the rule its host")
	}
}

func TestAnyObjectsSurviveYAMLAndSaving(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	tricky := rapid.SampledFrom([]string{"yes", "null", "1.20", "0x1", "2024-01-01", "a\n---\nb"})
	value := rapid.OneOf(rapid.StringMatching(`[ -~\né]{0,12}`), tricky)
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.MapOfN(rapid.StringMatching(`[a-z]{1,3}`), value, 1, 4).Draw(t, "labels")
		manifest, err := yaml.Marshal(corev1.Service{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
			ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: labels},
		})
		must(t, err)
		s, err := read(string(manifest))
		must(t, err)
		saved := written(t, s)
		s, err = read(saved)
		must(t, err)
		if got := snapshot.Services.Get(s, "default", "a").Labels; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", labels) {
			t.Fatalf("got %q", got)
		}
		if again := written(t, s); again != saved {
			t.Fatalf("saved again:\n%s\nfirst:\n%s", again, saved)
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, text := range twoServices {
		f.Add(text)
	}
	f.Add(planted)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := read(text)
		if err != nil {
			if !strings.Contains(err.Error(), "standard input") {
				t.Errorf("the error names no file: %v", err)
			}
			return
		}
		again, err := read(written(t, s))
		if err != nil || strings.Count(contents(again), "/") != strings.Count(contents(s), "/") {
			t.Errorf("what was read does not survive saving: %v", err)
		}
	})
}

func manyPods(b *testing.B) string {
	s, err := read(planted)
	must(b, err)
	pod := snapshot.Pods.In(s)[0]
	var list bytes.Buffer
	list.WriteString(`{"apiVersion":"v1","items":[null`)
	for i := range 50_000 {
		pod.Name = fmt.Sprint("web-", i)
		list.WriteByte(',')
		must(b, json.NewEncoder(&list).Encode(pod))
	}
	return list.String() + `],"kind":"List"}`
}

func BenchmarkRead50000Pods(b *testing.B) {
	text := manyPods(b)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := read(text)
		must(b, err)
	}
}

func BenchmarkWrite50000Pods(b *testing.B) {
	s, err := read(manyPods(b))
	must(b, err)
	for b.Loop() {
		must(b, Write(io.Discard, s))
	}
}
