package gate

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	promapi "github.com/prometheus/client_golang/api"
	"github.com/prometheus/common/config"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

const maxConfig = 1 << 20

var (
	variable = regexp.MustCompile(`\$\{(\w+)\}`)
	// quotedValue matches the parts of an error that repeat a value, which may be a credential. A missing space makes
	// one a part of its key.
	quotedValue = regexp.MustCompile("(?s) `.*`| \".*\"|:[^ \n]+")
	// unquotedNumber is a header's value that YAML would change, as in 007 or 1.10.
	unquotedNumber = regexp.MustCompile(`"(values|secrets)":\[("[^"]*",)*[-\d]`)
)

// transportTo returns the way to Prometheus, with the credentials of --prometheus-config.
func transportTo(o step.Gates) (http.RoundTripper, error) {
	if o.PrometheusConfig == "" {
		return promapi.DefaultRoundTripper, nil
	}
	if err := checkPairing(o); err != nil {
		return nil, err
	}
	settings, err := readHTTPConfig(o.PrometheusConfig)
	if err != nil {
		return nil, fmt.Errorf("--prometheus-config %s: %w", o.PrometheusConfig, err)
	}
	transport, err := config.NewRoundTripperFromConfig(*settings, "meshupgrade", config.WithKeepAlivesDisabled())
	if err != nil {
		return nil, fmt.Errorf("--prometheus-config %s: %w; mend the file", o.PrometheusConfig, err)
	}
	return transport, nil
}

// checkPairing lets a kept file be used only with an address that this user once gave with it. Whoever can write the
// journal chooses both, so the proof is a mark in the user's own cache.
func checkPairing(o step.Gates) error {
	cache, err := os.UserCacheDir()
	pair := sha256.Sum256(fmt.Appendf(nil, "%q %q", o.Prometheus, o.PrometheusConfig))
	mark := filepath.Join(cache, "meshupgrade", "prometheus", fmt.Sprintf("%x", pair))
	if o.PrometheusConfigGiven {
		// Without the mark, the next run only has to be given the flags again.
		if err == nil && os.MkdirAll(filepath.Dir(mark), 0o700) == nil {
			_ = os.WriteFile(mark, nil, 0o600)
		}
		return nil
	}
	if _, missing := os.Stat(mark); err != nil || missing != nil {
		return errors.New("the unfinished run's --prometheus-config was not given with its address on this machine, " +
			"so it is not read; give --prometheus and --prometheus-config again")
	}
	return nil
}

// readHTTPConfig reads a file in the form of promtool's --http.config.file, with ${NAME} taken from the environment.
func readHTTPConfig(path string) (*config.HTTPClientConfig, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = decode.Text("the file", data, maxConfig)
	}
	if err != nil {
		return nil, err
	}
	// In JSON every variable is inside a string, so that no value can change the file's structure.
	if data, err = yaml.YAMLToJSONStrict(data); err != nil {
		return nil, errors.New("it is not valid YAML; check its syntax, and quote each ${NAME} inside braces")
	}
	if unquotedNumber.Match(data) {
		return nil, errors.New("a header's value is a number, whose spelling YAML does not keep; quote it")
	}
	data = variable.ReplaceAllFunc(data, func(reference []byte) []byte {
		name := string(variable.FindSubmatch(reference)[1])
		if os.Getenv(name) == "" {
			err = fmt.Errorf("the variable %s is empty; set it", name)
		}
		quoted, _ := json.Marshal(os.Getenv(name)) // Any string can be encoded.
		return quoted[1 : len(quoted)-1]
	})
	if err != nil {
		return nil, err
	}
	settings, err := config.LoadHTTPConfig(string(data))
	if err != nil {
		return nil, fmt.Errorf("%s; write it as for promtool's --http.config.file",
			quotedValue.ReplaceAllString(err.Error(), ""))
	}
	settings.SetDirectory(filepath.Dir(path))
	return settings, nil
}
