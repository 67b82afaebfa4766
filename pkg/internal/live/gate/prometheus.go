package gate

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

const (
	queryTimeout = 30 * time.Second
	seriesShown  = 5
)

// CheckPrometheus fails unless Prometheus, if one is named, answers and takes the user's queries.
func CheckPrometheus(ctx context.Context, o step.Gates) error {
	if o.Prometheus == "" || !o.Runs(step.GateTraffic) && !o.Runs(step.GateQuery) {
		return nil
	}
	if address, err := url.Parse(o.Prometheus); err != nil || address.Host == "" ||
		address.Scheme != "http" && address.Scheme != "https" {
		return errors.New("--prometheus is not an address such as http://localhost:9090")
	}
	if _, err := transportTo(o); err != nil {
		return err
	}
	if _, err := ask(ctx, o, "vector(1)"); err != nil {
		return fmt.Errorf("--prometheus: %w; check the address and any --prometheus-config, "+
			"or pass --prometheus none to read the proxies' own counters", err)
	}
	if err := checkMatcher(ctx, o); err != nil {
		return fmt.Errorf("--prometheus-matcher: %w", err)
	}
	for i, query := range o.Queries {
		if _, err := ask(ctx, o, expand(query, []step.Member{
			{Object: api.Object{Namespace: "none", Name: "none"}},
		}, time.Minute)); err != nil {
			return fmt.Errorf("--prometheus-query number %d: %w", i+1, err)
		}
	}
	return nil
}

// checkMatcher refuses one that would leave the traffic gate with nothing to judge.
func checkMatcher(ctx context.Context, o step.Gates) error {
	if o.PrometheusMatcher == "" || !o.Runs(step.GateTraffic) {
		return nil
	}
	missed, err := ask(ctx, o, fmt.Sprintf("count(%s) unless count(%[1]s{%s})", requestsMetric, matcherOf(o)))
	if err != nil {
		return fmt.Errorf(`%w; write it as in PromQL, such as cluster="east"`, err)
	}
	if len(missed) > 0 {
		return errors.New("it matches no series of " + requestsMetric + "; check its labels and values")
	}
	return nil
}

func matcherOf(o step.Gates) string { return strings.Trim(o.PrometheusMatcher, "{} ") }

func ask(ctx context.Context, o step.Gates, query string) (model.Vector, error) {
	transport, err := transportTo(o)
	if err != nil {
		return nil, err
	}
	client, err := promapi.NewClient(promapi.Config{Address: o.Prometheus, RoundTripper: transport})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	value, _, _, err := promv1.NewAPI(client).Query(ctx, query, time.Time{})
	// The address in such an error can hold a credential.
	if failed := new(url.Error); errors.As(err, &failed) {
		return nil, fmt.Errorf("Prometheus does not answer: %w", failed.Err)
	}
	if err != nil {
		return nil, err
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return nil, errors.New(
			"it does not give an instant vector; write it like an alert, as in rate(errors[$window]) > 1")
	}
	return vector, nil
}

// expand fills in $namespaces and $workloads, as regular expressions for a quoted matcher, and $window.
func expand(query string, members []step.Member, window time.Duration) string {
	either := func(part func(step.Member) string) string {
		var names []string
		for _, member := range members {
			names = append(names, strings.ReplaceAll(regexp.QuoteMeta(part(member)), `\`, `\\`))
		}
		slices.Sort(names)
		return strings.Join(slices.Compact(names), "|")
	}
	return strings.NewReplacer(
		"$namespaces", either(func(m step.Member) string { return m.Namespace }),
		"$workloads", either(func(m step.Member) string { return m.Name }),
		"$window", fmt.Sprintf("%ds", max(1, int(window.Seconds()))),
	).Replace(query)
}

func countInPrometheus(ctx context.Context, o step.Gates, members []step.Member,
	serving map[api.Object][]*corev1.Pod, window time.Duration,
) (step.Counts, error) {
	type key struct{ namespace, name model.LabelValue }
	found, workloads, pods := step.Counts{}, map[key]api.Object{}, map[key]api.Object{}
	for _, member := range members {
		workloads[key{model.LabelValue(member.Namespace), model.LabelValue(member.Name)}] = member.Object
		for _, pod := range serving[member.Object] {
			if mesh.Proxy(&pod.Spec) != nil && slices.Contains(mesh.Proxy(&pod.Spec).Args, "waypoint") {
				pods[key{model.LabelValue(pod.Namespace), model.LabelValue(pod.Name)}] = member.Object
			}
		}
	}
	for _, by := range []struct {
		reporter        string
		namespace, name model.LabelName
		members         map[key]api.Object
	}{
		{"destination", "destination_workload_namespace", "destination_workload", workloads},
		{"source", "source_workload_namespace", "source_workload", workloads},
		// Istio's labels name both ends of a request, and a waypoint is neither. Only the scrape's labels name it.
		{"waypoint", "namespace", "pod", pods},
	} {
		if len(by.members) == 0 {
			continue
		}
		query := fmt.Sprintf(`sum by (%s, %s, response_code, grpc_response_status) `+
			`(increase(%s{reporter=%q, %[2]s=~"$namespaces", %[5]s}[$window]))`,
			by.name, by.namespace, requestsMetric, by.reporter, matcherOf(o))
		samples, err := ask(ctx, o, expand(strings.Replace(query, ", }", "}", 1), members, window))
		if err != nil {
			return nil, err
		}
		for _, sample := range samples {
			if workload, member := by.members[key{sample.Metric[by.namespace], sample.Metric[by.name]}]; member {
				found.Add(workload, by.reporter, string(sample.Metric["response_code"]),
					string(sample.Metric["grpc_response_status"]), float64(sample.Value))
			}
		}
	}
	return found, nil
}

// query reads each of the user's queries like an alert: any series in its answer fails the wave.
func (s *soak) query(ctx context.Context, evidence *step.Evidence) {
	var fired []api.Problem
	for i, query := range s.gate.Gates.Queries {
		object := api.Object{Kind: "Query", Name: fmt.Sprint(i + 1)}
		samples, err := ask(ctx, s.gate.Gates, expand(query, s.gate.Members, time.Since(s.began)))
		if err != nil {
			evidence.Unseen[step.GateQuery] = api.Problem{
				Object: object, Reason: "Prometheus could not be asked: " + err.Error(),
			}
		}
		for _, sample := range samples[:min(len(samples), seriesShown)] {
			fired = append(fired, api.Problem{
				Object: object, Reason: redact.Text(fmt.Sprintf("%s is %s", sample.Metric, sample.Value)),
			})
		}
	}
	evidence.Alarms[step.GateQuery] = fired
}
