package e2e

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// cutPoint is a moment of a run: "before", "after" or "during" a write. A write is named for what it
// does, not for its place in the run, so that a resumed run gives it the same name.
type cutPoint struct{ when, write string }

func (p cutPoint) String() string { return p.when + " " + p.write }

const installerWrite = "the installer"

// disturbance is what the proxy does to a run. The zero value only watches.
type disturbance struct {
	// program, if set, runs in place of the plugin under test.
	program string
	// kubeconfig, if set, is used in place of the cluster's own. Its other clusters are reached directly.
	kubeconfig string
	// at is called the first time that a run reaches a point, and holds up its request.
	at func(*proxiedRun, cutPoint)
	// answer may stand in for the API server, by returning a response or an error. write is empty for a read.
	answer func(run *proxiedRun, request *http.Request, write string) (*http.Response, error)
}

// proxiedRun is one run of the plugin, on a machine of its own, behind a proxy of its own.
type proxiedRun struct {
	disturbance
	upstream       *http.Transport
	server         *httptest.Server
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer

	mu     sync.Mutex
	points []cutPoint
	killed bool
}

func (c *cluster) startProxied(t *testing.T, d disturbance, args ...string) *proxiedRun {
	t.Helper()
	target, err := url.Parse(c.Config.Host)
	check(t, err)
	trust, err := rest.TLSConfigFor(c.Config)
	check(t, err)
	// This transport speaks HTTP/1.1, which port-forward needs for its upgrade.
	r := &proxiedRun{disturbance: d, upstream: &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 64}}
	quiet := log.New(io.Discard, "", 0)
	r.server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport: r, FlushInterval: -1, ErrorLog: quiet,
	})
	r.server.EnableHTTP2, r.server.Config.ErrorLog = true, quiet
	r.server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	r.server.StartTLS()

	home := t.TempDir()
	kubeconfig, err := clientcmd.LoadFromFile(cmp.Or(d.kubeconfig, c.Kubeconfig))
	check(t, err)
	for _, entry := range kubeconfig.Clusters {
		if entry.Server != c.Config.Host {
			continue
		}
		entry.Server = r.server.URL
		entry.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{
			Type: "CERTIFICATE", Bytes: r.server.Certificate().Raw,
		})
	}
	path := filepath.Join(home, "kubeconfig")
	check(t, clientcmd.WriteToFile(*kubeconfig, path))
	r.cmd = c.Command(t.Context(), cmp.Or(d.program, plugin), args...)
	r.cmd.Env = append(r.cmd.Env, "HOME="+home, "TMPDIR="+home, "KUBECONFIG="+path,
		"KUBECACHEDIR="+filepath.Join(home, "cache"))
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = home, &r.stdout, &r.stderr
	r.mu.Lock()
	defer r.mu.Unlock()
	check(t, r.cmd.Start())
	return r
}

// wait returns once the plugin has ended and none of its requests is under way.
func (r *proxiedRun) wait(t *testing.T) result {
	t.Helper()
	var exit *exec.ExitError
	if err := r.cmd.Wait(); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	r.server.CloseClientConnections()
	r.server.Close()
	r.upstream.CloseIdleConnections()
	if r.killed {
		t.Logf("%s was killed %s", r.cmd.Args[1], r.points[len(r.points)-1])
	} else {
		t.Logf("$ kubectl meshupgrade %s\n%s%s[%s]", strings.Join(r.cmd.Args[1:], " "), &r.stderr, &r.stdout,
			r.cmd.ProcessState)
	}
	return result{t: t, code: r.cmd.ProcessState.ExitCode(), stdout: r.stdout.String(), stderr: r.stderr.String()}
}

// signal lets no further request through after a SIGKILL, not even the one being held.
func (r *proxiedRun) signal(signal os.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.killed = r.killed || signal == os.Kill
	_ = r.cmd.Process.Signal(signal) // The exit code shows whether it arrived.
}

func (r *proxiedRun) dead() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.killed
}

func (r *proxiedRun) passed() []cutPoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.points)
}

func (r *proxiedRun) reach(point cutPoint) {
	r.mu.Lock()
	first := !r.killed && !slices.Contains(r.points, point)
	if first {
		r.points = append(r.points, point)
	}
	r.mu.Unlock()
	if first && r.at != nil {
		r.at(r, point)
	}
}

func (r *proxiedRun) RoundTrip(request *http.Request) (*http.Response, error) {
	write, err := nameWrite(request)
	if err != nil {
		return nil, err
	}
	// While the installer runs, the plugin only watches and renews its lock.
	idle := request.URL.Query().Has("watch") || strings.Contains(request.URL.Path, "/leases")
	if fromPlugin(request) && !idle && slices.Contains(r.passed(), cutPoint{"during", installerWrite}) {
		r.reach(cutPoint{"after", installerWrite})
	}
	if write != "" {
		r.reach(cutPoint{"before", write})
	}
	if r.dead() {
		return nil, errors.New("the plugin was killed")
	}
	if r.answer != nil {
		if response, err := r.answer(r, request, write); response != nil || err != nil {
			return response, err
		}
	}
	response, err := r.upstream.RoundTrip(request)
	switch {
	case err != nil || write == "":
	case write != installerWrite:
		r.reach(cutPoint{"after", write})
	case strings.Contains(request.URL.Path, "/deployments"):
		r.reach(cutPoint{"during", write})
	}
	return response, err
}

func fromPlugin(request *http.Request) bool {
	return strings.HasPrefix(request.UserAgent(), "kubectl-meshupgrade/")
}

var volatileFields = regexp.MustCompile(`(resourceVersion|restartedAt|uid|time)":"[^"]*"`)

// nameWrite returns "" for reads, dry runs, reviews, Events, port-forwards and renewals of the lock.
func nameWrite(request *http.Request) (string, error) {
	path := request.URL.Path
	switch {
	case request.Method == http.MethodGet, request.URL.Query().Has("dryRun"), strings.HasSuffix(path, "reviews"),
		strings.HasSuffix(path, "/events"),
		strings.HasSuffix(path, "/portforward"), request.Method == http.MethodPut && strings.Contains(path, "/leases/"):
		return "", nil
	case !fromPlugin(request):
		return installerWrite, nil
	}
	name := request.Method + " " + strings.TrimPrefix(path[strings.Index(path, "/v")+1:], "v1/")
	if request.Method == http.MethodDelete || strings.Contains(path, "/leases") || strings.Contains(path, "/secrets") {
		return name, nil
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return "", err
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	if strings.Contains(path, "/configmaps") {
		return nameJournalWrite(body)
	}
	if request.Method == http.MethodPost {
		var created struct{ Metadata struct{ Name string } }
		err := json.Unmarshal(body, &created)
		return name + "/" + created.Metadata.Name, err
	}
	return fmt.Sprintf("%s %.3x", name, sha256.Sum256(volatileFields.ReplaceAll(body, nil))), nil
}

// nameJournalWrite tells saves apart by what they record, other than the growing history.
func nameJournalWrite(body []byte) (string, error) {
	var stored corev1.ConfigMap
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &stored); err != nil {
		return "", err
	}
	var record struct {
		Phase  string
		Edited []struct {
			Fields []struct{ Written []json.RawMessage }
		}
		Wave    struct{ Members []struct{ Name string } }
		History []struct{ Outcome string }
	}
	if err := json.Unmarshal([]byte(stored.Data["record.json"]), &record); err != nil {
		return "", err
	}
	undo := 0
	for _, edited := range record.Edited {
		for _, field := range edited.Fields {
			undo += len(field.Written)
		}
	}
	return fmt.Sprintf("journal %s undo=%d wave=%v outcome=%s", record.Phase, undo, record.Wave.Members,
		record.History[len(record.History)-1].Outcome), nil
}
