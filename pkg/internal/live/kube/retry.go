package kube

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

// backoff doubles the pause from first up to longest.
type backoff struct {
	first, longest time.Duration
	retries        int
}

// defaultBackoff rides out about 20 s, which covers the restart of an API server.
var defaultBackoff = backoff{first: 200 * time.Millisecond, longest: 5 * time.Second, retries: 8}

const maxErrorBody = 1 << 20

type retrier struct {
	next http.RoundTripper
	backoff
	// reached is shared by all transports of a client. Until the server has answered once,
	// a failed dial more likely means a wrong address than a passing fault.
	reached *atomic.Bool
}

func withRetries(pauses backoff) func(http.RoundTripper) http.RoundTripper {
	reached := new(atomic.Bool)
	return func(next http.RoundTripper) http.RoundTripper { return &retrier{next, pauses, reached} }
}

// WrappedRoundTripper lets client-go find the transport underneath.
func (r *retrier) WrappedRoundTripper() http.RoundTripper { return r.next }

func (r *retrier) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	for attempt := 0; ; attempt++ {
		response, err := r.next.RoundTrip(request)
		if err == nil {
			r.reached.Store(true)
		}
		if !repeatable(request) || !r.passing(request, response, err) {
			return response, err
		}
		pause := wait.Jitter(r.first<<attempt, 0.2)
		if err == nil {
			seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
			pause = max(pause, time.Duration(seconds)*time.Second)
			// client-go would otherwise run this whole loop ten more times.
			response.Header.Del("Retry-After")
		}
		if attempt == r.retries {
			return response, err
		}
		if err == nil {
			_ = response.Body.Close()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(min(pause, r.longest)):
		}
		if request.GetBody != nil {
			request = request.Clone(ctx)
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// repeatable reports whether sending a request twice does no more than sending it once. That holds
// for creations too, as all that the plugin stores has a fixed name.
func repeatable(request *http.Request) bool {
	switch {
	case request.Body != nil && request.Body != http.NoBody && request.GetBody == nil,
		request.Header.Get("Upgrade") != "",
		request.Header.Get("Content-Type") == string(types.JSONPatchType):
		return false
	default:
		// For an eviction, 429 is the disruption budget's answer.
		return request.Method != http.MethodPost || !strings.HasSuffix(request.URL.Path, "/eviction")
	}
}

// passing reports whether a failure may be gone on the next attempt.
func (r *retrier) passing(request *http.Request, response *http.Response, err error) bool {
	var network *net.OpError
	switch {
	case request.Context().Err() != nil:
		return false
	case errors.As(err, &network) && (network.Op == "dial" || network.Op == "proxyconnect"):
		return r.reached.Load()
	case err != nil:
		return network != nil && (network.Op == "read" || network.Op == "write") ||
			errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) ||
			utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsTimeout(err) && r.reached.Load()
	case response.StatusCode == http.StatusTooManyRequests:
		return true
	case response.StatusCode < http.StatusInternalServerError, response.StatusCode == http.StatusNotImplemented:
		return false
	default:
		// A dry run is made to learn just this, so a webhook's failure is its answer.
		return !request.URL.Query().Has("dryRun") || !blamesWebhook(response)
	}
}

func blamesWebhook(response *http.Response) bool {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte("webhook"))
}
