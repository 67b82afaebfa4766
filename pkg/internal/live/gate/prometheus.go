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

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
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
	if _, err := ask(ctx, o.Prometheus, "vector(1)"); err != nil {
		return fmt.Errorf(
			"--prometheus: %w; check the address, or pass --prometheus none to read the proxies' own counters", err)
	}
	for i, query := range o.Queries {
		if _, err := ask(ctx, o.Prometheus, expand(query, []step.Member{
			{Object: api.Object{Namespace: "none", Name: "none"}},
		}, time.Minute)); err != nil {
			return fmt.Errorf("--prometheus-query number %d: %w", i+1, err)
		}
	}
	return nil
}

func ask(ctx context.Context, address, query string) (model.Vector, error) {
	client, err := promapi.NewClient(promapi.Config{Address: address})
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

func countInPrometheus(
	ctx context.Context, address string, members []step.Member, window time.Duration,
) (step.Counts, error) {
	found, byName := step.Counts{}, map[[2]model.LabelValue]api.Object{}
	for _, member := range members {
		byName[[2]model.LabelValue{model.LabelValue(member.Namespace), model.LabelValue(member.Name)}] = member.Object
	}
	for _, reporter := range []string{"destination", "source"} {
		if len(members) == 0 {
			break
		}
		name, namespace := model.LabelName(reporter+"_workload"), model.LabelName(reporter+"_workload_namespace")
		query := fmt.Sprintf(`sum by (%s, %s, response_code, grpc_response_status) `+
			`(increase(%s{reporter=%q, %[2]s=~"$namespaces"}[$window]))`,
			name, namespace, requestsMetric, reporter)
		samples, err := ask(ctx, address, expand(query, members, window))
		if err != nil {
			return nil, err
		}
		for _, sample := range samples {
			if workload, member := byName[[2]model.LabelValue{sample.Metric[namespace], sample.Metric[name]}]; member {
				found.Add(workload, reporter, string(sample.Metric["response_code"]),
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
		samples, err := ask(ctx, s.gate.Gates.Prometheus, expand(query, s.gate.Members, time.Since(s.began)))
		if err != nil {
			evidence.Unseen[step.GateQuery] = api.Problem{
				Object: object, Reason: "Prometheus could not be asked: " + err.Error(),
			}
		}
		for _, sample := range samples[:min(len(samples), seriesShown)] {
			fired = append(fired, api.Problem{
				Object: object, Reason: fmt.Sprintf("%s is %s", sample.Metric, sample.Value),
			})
		}
	}
	evidence.Alarms[step.GateQuery] = fired
}
